/*
 * Usage: handshake ip|gid SCENARIO [COMMAND]
 *
 * Stands in for the transport, and makes two rdmacm modules on the first port talk to each other.
 * It shows what MPI would hide by trying again: the exact outcome of each link.
 */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/mca/common/hca/qp.h"
#include "opal/mca/common/hca/slab.h"
#include "opal/mca/cpc/rdmacm/rdmacm.h"

#define require(condition) require_at(condition, #condition, __LINE__)

enum outcome {
    PENDING,
    READY,
    REFUSED,
    FAILED,
    CLOSED
};
enum {
    WELCOME = 'w',
    UNWELCOME = 'u',
    ANSWER = 'a',
    PATIENCE_US = 60000000
};

struct end {
    mca_cpc_link_t link; /* first, so that a link is its end */
    mca_cpc_module_t *module;
    enum outcome outcome;
    uint8_t reply[MCA_CPC_REPLY_SIZE];
    char reason[MCA_CPC_REASON_MAX];
};

static struct hca_port hca;
static mca_cpc_port_t port;
static struct ibv_cq *cq;
static struct hca_slab slab;
static struct end active, passive;
static int offers;

static void require_at(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: not true: %s\nactive: %s\npassive: %s\n", line, condition,
                active.reason, passive.reason);
        exit(1);
    }
}

static void begin(struct end *end)
{
    *end = (struct end){.module = end->module, .link = {.port = &port, .active = end == &active}};
    struct ibv_qp_init_attr_ex init = {
        .qp_type = IBV_QPT_RC,
        .send_cq = cq,
        .recv_cq = cq,
        .sq_sig_all = 1,
        .cap = {.max_send_wr = 2, .max_recv_wr = 2, .max_send_sge = 1, .max_recv_sge = 1}};
    require(hca_qp_create(hca.device, &init, &end->link.qp) == 0);
    require(hca_qp_to_init(end->link.qp, &hca,
                           &(struct hca_path){.access_flags = IBV_ACCESS_REMOTE_READ}) == 0);
    struct ibv_sge room = {.addr = (uintptr_t) slab.base + 1, .length = 1, .lkey = slab.mr->lkey};
    struct ibv_recv_wr *bad;
    require(ibv_post_recv(end->link.qp, &(struct ibv_recv_wr){.sg_list = &room, .num_sge = 1},
                          &bad) == 0);
}

static void finish(struct end *end)
{
    end->module->close(end->module, &end->link);
    ibv_destroy_qp(end->link.qp);
    for (struct ibv_wc flushed; ibv_poll_cq(cq, 1, &flushed) > 0;) {
    }
}

static mca_cpc_link_t *offer(mca_cpc_module_t *module, const uint8_t request[MCA_CPC_REQUEST_SIZE],
                             uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    require(module == passive.module);
    offers++;
    memset(reply, ANSWER, MCA_CPC_REPLY_SIZE);
    if (request[MCA_CPC_REQUEST_SIZE - 1] != WELCOME) {
        return NULL;
    }
    begin(&passive);
    return &passive.link;
}

static void conclude(mca_cpc_link_t *link, enum outcome outcome, const uint8_t *reply)
{
    struct end *end = (struct end *) link;
    end->outcome = outcome;
    if (reply) {
        memcpy(end->reply, reply, sizeof(end->reply));
    }
}

static void ready(mca_cpc_link_t *link, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    conclude(link, READY, reply);
}

static void refused(mca_cpc_link_t *link, const uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    conclude(link, REFUSED, reply);
}

static void closed(mca_cpc_link_t *link)
{
    conclude(link, CLOSED, NULL);
}

static void failed(mca_cpc_link_t *link, const char *reason)
{
    conclude(link, FAILED, NULL);
    snprintf(((struct end *) link)->reason, MCA_CPC_REASON_MAX, "%s", reason);
    printf("failed: %s\n", reason);
}

__attribute__((format(printf, 2, 3))) static void log_line(int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (level <= 10) {
        vprintf(format, arguments);
        putchar('\n');
    }
    va_end(arguments);
}

static void await_change(const struct end *end, enum outcome from)
{
    uint64_t limit = kit_now_us() + PATIENCE_US;
    while (end->outcome == from) {
        struct pollfd channels[] = {{.fd = active.module->fd, .events = POLLIN},
                                    {.fd = passive.module->fd, .events = POLLIN}};
        poll(channels, 2, 10);
        active.module->step(active.module, kit_now_ns());
        passive.module->step(passive.module, kit_now_ns());
        require(kit_now_us() < limit);
    }
}

static enum outcome ask(const uint8_t *blob, uint8_t request)
{
    begin(&active);
    active.link.peer_blob = blob;
    active.link.peer_blob_size = passive.module->blob_size;
    memset(active.link.request, request, MCA_CPC_REQUEST_SIZE);
    active.module->connect(active.module, &active.link);
    await_change(&active, PENDING);
    return active.outcome;
}

/* Moves the slab's first byte to the given offset, through the connection. */
static void transfer(enum ibv_wr_opcode opcode, int offset, int completions)
{
    char *bytes = slab.base;
    bytes[0]++;
    struct ibv_sge local = {.addr = (uintptr_t) bytes + (opcode == IBV_WR_SEND ? 0 : offset),
                            .length = 1,
                            .lkey = slab.mr->lkey};
    struct ibv_send_wr work = {
        .opcode = opcode,
        .sg_list = &local,
        .num_sge = 1,
        .wr.rdma = {.remote_addr = (uintptr_t) bytes, .rkey = slab.mr->rkey}};
    struct ibv_send_wr *bad;
    require(ibv_post_send(active.link.qp, &work, &bad) == 0);
    for (uint64_t limit = kit_now_us() + PATIENCE_US; completions > 0;) {
        struct ibv_wc completion = {0};
        completions -= ibv_poll_cq(cq, 1, &completion);
        require(completion.status == IBV_WC_SUCCESS && kit_now_us() < limit);
    }
    require(bytes[offset] == bytes[0]);
}

static void connect_and_use(void)
{
    require(ask(passive.module->blob, WELCOME) == READY);
    require(passive.outcome == READY && active.reply[MCA_CPC_REPLY_SIZE - 1] == ANSWER);
    transfer(IBV_WR_SEND, 1, 2);
    transfer(IBV_WR_RDMA_READ, 2, 1);
}

static void either_end_closes(void)
{
    for (int round = 0; round < 10; round++) {
        struct end *first = round % 2 ? &active : &passive;
        struct end *second = round % 2 ? &passive : &active;
        connect_and_use();
        finish(first);
        await_change(second, READY);
        require(second->outcome == CLOSED);
        finish(second);
    }
}

static void is_refused(void)
{
    require(ask(passive.module->blob, UNWELCOME) == REFUSED);
    require(offers == 1 && active.reply[MCA_CPC_REPLY_SIZE - 1] == ANSWER);
    finish(&active);
    connect_and_use();
}

static void peer_has_ended(void)
{
    rdmacm_listener_close((struct rdmacm_module *) passive.module);
    require(ask(passive.module->blob, WELCOME) == FAILED);
}

static void is_broken_by(const char *command)
{
    connect_and_use();
    require(system(command) == 0);
    await_change(&active, READY);
    await_change(&passive, READY);
    finish(&active);
    finish(&passive);
}

static void open_modules(enum rdmacm_addressing addressing)
{
    static const mca_cpc_host_t host = {.offer = offer,
                                        .ready = ready,
                                        .refused = refused,
                                        .failed = failed,
                                        .closed = closed,
                                        .log = log_line};
    static struct hca_device_list list;
    require(hca_device_list_get(&list) == 0 && list.count > 0);
    struct hca_device *device = &list.devices[0];
    require(hca_device_open(device) == 0 && hca_port_query(device, 1, NULL, &hca) == 0);
    cq = ibv_create_cq(device->context, 16, NULL, NULL, 0);
    require(cq && hca_slab_create(&slab, device->pd, 1,
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                      IBV_ACCESS_REMOTE_WRITE) == 0);
    static const mca_cpc_link_layer_t layers[] = {[HCA_LINK_IB] = MCA_CPC_LINK_INFINIBAND,
                                                  [HCA_LINK_ROCE] = MCA_CPC_LINK_ROCE,
                                                  [HCA_LINK_IWARP] = MCA_CPC_LINK_IWARP};
    port = (mca_cpc_port_t){.name = hca.name,
                            .context = device->context,
                            .pd = device->pd,
                            .number = 1,
                            .link_layer = layers[hca.link],
                            .ip = hca.ip,
                            .hca = &hca,
                            .timeout = 18,
                            .retry_count = 6,
                            .rnr_retry = 7,
                            .min_rnr_timer = 12,
                            .initiator_depth = 4,
                            .responder_resources = 2};
    struct rdmacm_settings settings = {
        .resolve_timeout_ms = 30000, .retry_count = 2, .addressing = addressing};
    active.module = rdmacm_module_create(&port, &host, &settings, active.reason);
    passive.module = rdmacm_module_create(&port, &host, &settings, passive.reason);
    require(active.module && passive.module);
}

int main(int argc, char **argv)
{
    require(argc >= 3);
    setlinebuf(stdout);
    open_modules(strcmp(argv[1], "gid") == 0 ? RDMACM_BY_GID : RDMACM_BY_IP);
    if (strcmp(argv[2], "closing") == 0) {
        either_end_closes();
    } else if (strcmp(argv[2], "refusal") == 0) {
        is_refused();
    } else if (strcmp(argv[2], "ended") == 0) {
        peer_has_ended();
    } else {
        require(strcmp(argv[2], "broken") == 0 && argc == 4);
        is_broken_by(argv[3]);
    }
    return 0;
}
