#include "opal/mca/common/rdgram/port.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "opal/mca/common/hca/qp.h"
#include "opal/mca/common/hca/slab.h"
#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/log.h"
#include "opal/mca/common/rdgram/paths.h"

enum {
    QKEY = 0x76646701,
    DEFAULT_RECV_COUNT = 256,
    DEFAULT_SEND_COUNT = 32,
    FEWEST_BUFFERS = 16,
    POLL_BATCH = 16,
    CLOSE_PATIENCE_US = 20000
};

/* The slab holds the receive buffers, then the send buffers, which are used as a ring. */
struct rdgram_port {
    struct rdgram_link link;
    struct rdgram *rdgram;
    const struct hca_port *hca;
    struct rdgram_paths paths;

    struct ibv_comp_channel *channel;
    struct ibv_cq *recv_cq; /* always armed */
    struct ibv_cq *send_cq; /* armed only when the ring is full */
    struct ibv_qp *qp;
    bool broken;
    bool dormant; /* it has no buffers, and its QP is in RESET */

    struct hca_slab slab;
    uint32_t buffer_size;
    uint32_t recv_count;
    uint32_t send_count;
    uint32_t send_next;
    uint32_t sends_posted;
};

static uint8_t *buffer_at(const struct rdgram_port *port, uint64_t index)
{
    return (uint8_t *) port->slab.base + index * port->buffer_size;
}

static int post_receive(struct rdgram_port *port, uint64_t index)
{
    struct ibv_sge sge = {.addr = (uintptr_t) buffer_at(port, index),
                          .length = port->buffer_size,
                          .lkey = port->slab.mr->lkey};
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *refused;

    errno = 0;
    return kit_status_error(ibv_post_recv(port->qp, &request, &refused));
}

static size_t bytes_needed(const struct rdgram_port *port)
{
    return (size_t) (port->recv_count + port->send_count) * port->buffer_size;
}

static int create_buffers(struct rdgram_port *port)
{
    for (;;) {
        int status = hca_slab_create(&port->slab, port->hca->device->pd, bytes_needed(port),
                                     IBV_ACCESS_LOCAL_WRITE);
        if (status == 0 || port->recv_count <= FEWEST_BUFFERS) {
            return status;
        }
        port->recv_count = MAX(port->recv_count / 2, FEWEST_BUFFERS);
        port->send_count = MIN(port->send_count, port->recv_count);
    }
}

static int start_qp(struct rdgram_port *port)
{
    const struct hca_path path = {.qkey = QKEY};
    int status = hca_qp_to_init(port->qp, port->hca, &path);

    for (uint32_t i = 0; status == 0 && i < port->recv_count; i++) {
        status = post_receive(port, i);
    }
    if (status == 0) {
        status = kit_status_error(ibv_req_notify_cq(port->recv_cq, 0));
    }
    if (status == 0) {
        status = hca_qp_to_rtr(port->qp, port->hca, &path);
    }
    return status == 0 ? hca_qp_to_rts(port->qp, port->hca, &path) : status;
}

static void discard_completions(struct ibv_cq *cq)
{
    struct ibv_wc completions[POLL_BATCH];
    while (ibv_poll_cq(cq, POLL_BATCH, completions) > 0) {
    }
}

int rdgram_port_restart(struct rdgram_port *port)
{
    port->dormant = false;
    int status = hca_qp_to_reset(port->qp);
    if (status == 0 && !port->slab.base) {
        status = create_buffers(port);
    }
    if (status == 0) {
        discard_completions(port->recv_cq);
        discard_completions(port->send_cq);
        port->sends_posted = 0;
        rdgram_paths_clear(&port->paths);
        status = start_qp(port);
    }
    port->broken = status != 0;
    kit_log(KIT_LOG_DEBUG, "%s: UD queue pair restarted: %s", port->hca->name, strerror(-status));
    return status;
}

/* Returns how many there were, and notes any failure. */
static int poll_batch(struct rdgram_port *port, struct ibv_cq *cq, struct ibv_wc *completions)
{
    int count = ibv_poll_cq(cq, POLL_BATCH, completions);

    for (int i = 0; i < count && !port->broken; i++) {
        if (completions[i].status != IBV_WC_SUCCESS) {
            kit_log(KIT_LOG_DEBUG, "%s: UD completion failed: %s", port->hca->name,
                    ibv_wc_status_str(completions[i].status));
            port->broken = true;
        }
    }
    port->broken |= count < 0;
    return MAX(count, 0);
}

static void reap_sends(struct rdgram_port *port)
{
    struct ibv_wc completions[POLL_BATCH];
    int count = POLL_BATCH;

    while (port->sends_posted > 0 && count == POLL_BATCH) {
        count = poll_batch(port, port->send_cq, completions);
        port->sends_posted -= MIN((uint32_t) count, port->sends_posted);
    }
}

static int make_room_to_send(struct rdgram_port *port)
{
    reap_sends(port);
    if (port->sends_posted == port->send_count) {
        ibv_req_notify_cq(port->send_cq, 0);
        reap_sends(port);
    }
    if ((port->broken || port->dormant) && rdgram_port_restart(port) != 0) {
        return -ENETDOWN;
    }
    return port->sends_posted == port->send_count ? -EAGAIN : 0;
}

static int transmit(struct rdgram_link *link, const struct rdgram_address *to, const void *packet,
                    size_t length)
{
    struct rdgram_port *port = kit_container_of(link, struct rdgram_port, link);
    int status = length > port->buffer_size ? -EMSGSIZE : make_room_to_send(port);
    if (status != 0) {
        return status;
    }
    struct ibv_ah *ah = rdgram_paths_get(&port->paths, &to->port);
    if (!ah) {
        return -EHOSTUNREACH;
    }

    uint8_t *buffer = memcpy(buffer_at(port, port->recv_count + port->send_next), packet, length);
    struct ibv_sge sge = {
        .addr = (uintptr_t) buffer, .length = length, .lkey = port->slab.mr->lkey};
    struct ibv_send_wr request = {.sg_list = &sge,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {.ah = ah, .remote_qpn = to->qpn, .remote_qkey = QKEY}};
    struct ibv_send_wr *refused;
    if (ibv_post_send(port->qp, &request, &refused) != 0) {
        port->broken = true;
        return -EIO;
    }
    port->send_next = (port->send_next + 1) % port->send_count;
    port->sends_posted++;
    return 0;
}

static void take_packet(struct rdgram_port *port, const struct ibv_wc *completion, uint64_t now)
{
    const uint8_t *buffer = buffer_at(port, completion->wr_id);
    struct rdgram_route from = {.link = &port->link,
                                .address = rdgram_path_back(port->hca, completion, buffer)};
    size_t length = MAX(completion->byte_len, HCA_GRH_SIZE) - HCA_GRH_SIZE;

    rdgram_input(port->rdgram, &from, buffer + HCA_GRH_SIZE, length, now);
    port->broken |= post_receive(port, completion->wr_id) != 0;
}

void rdgram_port_poll(struct rdgram_port *port, uint64_t now)
{
    struct ibv_wc completions[POLL_BATCH];
    struct ibv_cq *cq;
    void *unused;

    while (ibv_get_cq_event(port->channel, &cq, &unused) == 0) {
        ibv_ack_cq_events(cq, 1);
    }
    /*
     * Whatever arrives from here on raises an event, so one ring's worth is all that must be taken
     * now, and a flood cannot keep the owner from its other work.
     */
    ibv_req_notify_cq(port->recv_cq, 0);
    int count = POLL_BATCH;
    for (uint32_t taken = 0; count == POLL_BATCH && taken < port->recv_count; taken += count) {
        count = poll_batch(port, port->recv_cq, completions);
        for (int i = 0; i < count; i++) {
            if (completions[i].status == IBV_WC_SUCCESS) {
                take_packet(port, &completions[i], now);
            }
        }
    }
    reap_sends(port);
    if (port->broken) {
        rdgram_port_restart(port);
    }
}

static uint32_t fit_count(const struct hca_port *hca, uint32_t wanted, uint32_t otherwise)
{
    const struct ibv_device_attr *limits = &hca->device->attr;
    return MIN(wanted ? wanted : otherwise, (uint32_t) MIN(limits->max_qp_wr, limits->max_cqe));
}

static int create_completion_queues(struct rdgram_port *port)
{
    struct ibv_context *context = port->hca->device->context;

    errno = 0;
    port->channel = ibv_create_comp_channel(context);
    if (!port->channel ||
        fcntl(port->channel->fd, F_SETFL, fcntl(port->channel->fd, F_GETFL) | O_NONBLOCK) != 0) {
        return kit_last_error();
    }
    port->recv_cq = ibv_create_cq(context, port->recv_count, NULL, port->channel, 0);
    if (!port->recv_cq) {
        return kit_last_error();
    }
    port->send_cq = ibv_create_cq(context, port->send_count, NULL, port->channel, 0);
    return port->send_cq ? 0 : kit_last_error();
}

static int create_qp(struct rdgram_port *port)
{
    struct ibv_qp_init_attr_ex init = {
        .qp_type = IBV_QPT_UD,
        .send_cq = port->send_cq,
        .recv_cq = port->recv_cq,
        .cap = {.max_send_wr = port->send_count,
                .max_recv_wr = port->recv_count,
                .max_send_sge = 1,
                .max_recv_sge = 1},
    };
    return hca_qp_create(port->hca->device, &init, &port->qp);
}

static const struct {
    int (*run)(struct rdgram_port *port);
    const char *name;
} opening_steps[] = {
    {create_buffers, "register the datagram buffers"},
    {create_completion_queues, "create a completion queue"},
    {create_qp, "create a UD queue pair"},
    {start_qp, "start the UD queue pair"},
};

int rdgram_port_open(struct rdgram *rdgram, const struct hca_port *hca,
                     const struct rdgram_port_config *config, struct rdgram_port **port,
                     const char **failed_step)
{
    *port = NULL;
    *failed_step = "create a UD queue pair";
    if (hca->link == HCA_LINK_IWARP) {
        return -EOPNOTSUPP;
    }
    struct rdgram_port *opening = malloc(sizeof(*opening));
    if (!opening) {
        return -ENOMEM;
    }

    /* The limit is lowered for good only once the port is known to work. */
    uint32_t mtu = hca_mtu_bytes(hca->mtu);
    uint32_t packet_size = MIN(mtu, rdgram_limit_packet_size(rdgram, RDGRAM_MAX_PACKET));
    *opening = (struct rdgram_port){
        .link = {.transmit = transmit},
        .rdgram = rdgram,
        .hca = hca,
        .paths = {.port = hca, .service_level = config->service_level},
        .buffer_size = HCA_GRH_SIZE + packet_size,
        .recv_count = fit_count(hca, config->recv_count, DEFAULT_RECV_COUNT),
        .send_count = fit_count(hca, config->send_count, DEFAULT_SEND_COUNT),
    };
    for (size_t i = 0; i < sizeof(opening_steps) / sizeof(opening_steps[0]); i++) {
        int status = opening_steps[i].run(opening);
        if (status != 0) {
            *failed_step = opening_steps[i].name;
            rdgram_port_close(opening);
            return status;
        }
    }
    if (config->dormant && hca_qp_to_reset(opening->qp) == 0) {
        hca_slab_destroy(&opening->slab);
        opening->dormant = true;
    }
    rdgram_limit_packet_size(rdgram, mtu);
    *port = opening;
    return 0;
}

static void wait_for_sends(struct rdgram_port *port)
{
    uint64_t deadline = kit_now_us() + CLOSE_PATIENCE_US;

    for (reap_sends(port); port->sends_posted > 0 && !port->broken && kit_now_us() < deadline;
         reap_sends(port)) {
        usleep(100);
    }
}

void rdgram_port_close(struct rdgram_port *port)
{
    if (!port) {
        return;
    }
    rdgram_remove_link(port->rdgram, &port->link);
    if (port->qp) {
        wait_for_sends(port);
        ibv_destroy_qp(port->qp);
    }
    rdgram_paths_clear(&port->paths);
    if (port->send_cq) {
        ibv_destroy_cq(port->send_cq);
    }
    if (port->recv_cq) {
        ibv_destroy_cq(port->recv_cq);
    }
    if (port->channel) {
        ibv_destroy_comp_channel(port->channel);
    }
    hca_slab_destroy(&port->slab);
    free(port);
}

struct rdgram_address rdgram_port_address(const struct rdgram_port *port)
{
    return (struct rdgram_address){.port = hca_port_address(port->hca), .qpn = port->qp->qp_num};
}

struct rdgram_route rdgram_port_route(struct rdgram_port *port, const struct rdgram_address *to)
{
    return (struct rdgram_route){.link = &port->link, .address = *to};
}

size_t rdgram_port_pinned_bytes(const struct rdgram_port *port)
{
    return roundup(bytes_needed(port), (size_t) sysconf(_SC_PAGESIZE));
}

int rdgram_port_fd(const struct rdgram_port *port)
{
    return port->channel->fd;
}
