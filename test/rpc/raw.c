#include "test/rpc/raw.h"

#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include "opal/mca/common/kit/clock.h"

#define PATIENCE_MS 60000

/* Returns the event's id. */
static struct rdma_cm_id *await_event(struct raw *raw, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;
    CHECK(poll(&(struct pollfd){raw->channel->fd, POLLIN, 0}, 1, PATIENCE_MS) == 1);
    CHECK(rdma_get_cm_event(raw->channel, &event) == 0);
    if (event->event != type) {
        fprintf(stderr, "%s came, with status %d\n", rdma_event_str(event->event), event->status);
    }
    CHECK(event->event == type);
    if (event->param.conn.private_data_len > 0) {
        memcpy(raw->greeting, event->param.conn.private_data, event->param.conn.private_data_len);
    }
    struct rdma_cm_id *id = event->id;
    rdma_ack_cm_event(event);
    return id;
}

static void post_receive(struct raw *raw, unsigned slot)
{
    struct ibv_sge sge = {(uintptr_t) raw->slots[slot], RAW_SLOT_SIZE, raw->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = slot, .sg_list = &sge, .num_sge = 1}, *bad;
    CHECK(ibv_post_recv(raw->id->qp, &request, &bad) == 0);
}

static void create_queues(struct raw *raw, unsigned receives)
{
    raw->pd = ibv_alloc_pd(raw->id->verbs);
    raw->sends = ibv_create_cq(raw->id->verbs, RAW_SLOTS, NULL, NULL, 0);
    raw->receives = ibv_create_cq(raw->id->verbs, RAW_SLOTS, NULL, NULL, 0);
    CHECK(raw->pd && raw->sends && raw->receives);
    raw->mr = ibv_reg_mr(raw->pd, raw->window, sizeof(*raw) - offsetof(struct raw, window),
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC,
                                    .send_cq = raw->sends,
                                    .recv_cq = raw->receives,
                                    .sq_sig_all = 1,
                                    .cap = {RAW_SLOTS, RAW_SLOTS, 1, 1, 0}};
    CHECK(raw->mr && rdma_create_qp(raw->id, raw->pd, &init) == 0);
    for (unsigned slot = 0; slot < receives; slot++) {
        post_receive(raw, slot);
    }
}

static struct raw *raw_new(struct addrinfo **address)
{
    struct raw *raw = calloc(1, sizeof(*raw));
    CHECK(raw && getaddrinfo(test_host, test_port, NULL, address) == 0);
    raw->channel = rdma_create_event_channel();
    CHECK(raw->channel && rdma_create_id(raw->channel, &raw->id, NULL, RDMA_PS_TCP) == 0);
    raw->out = kit_writer_on(raw->outgoing, RAW_SLOT_SIZE);
    return raw;
}

static const struct rdma_conn_param usual = {
    .responder_resources = 4, .initiator_depth = 1, .retry_count = 6, .rnr_retry_count = 7};

struct raw *raw_request(const void *private_data, size_t size, unsigned receives)
{
    struct addrinfo *address;
    struct raw *raw = raw_new(&address);
    CHECK(rdma_resolve_addr(raw->id, NULL, address->ai_addr, PATIENCE_MS) == 0);
    freeaddrinfo(address);
    await_event(raw, RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(raw->id, PATIENCE_MS) == 0);
    await_event(raw, RDMA_CM_EVENT_ROUTE_RESOLVED);
    create_queues(raw, receives);
    struct rdma_conn_param param = usual;
    param.initiator_depth = 0;
    param.private_data = private_data;
    param.private_data_len = size;
    CHECK(rdma_connect(raw->id, &param) == 0);
    return raw;
}

struct raw *raw_connect(const void *private_data, size_t size, unsigned receives)
{
    struct raw *raw = raw_request(private_data, size, receives);
    await_event(raw, RDMA_CM_EVENT_ESTABLISHED);
    return raw;
}

struct raw *raw_accept(void)
{
    struct addrinfo *address;
    struct raw *raw = raw_new(&address);
    struct rdma_cm_id *listener = raw->id;
    CHECK(rdma_bind_addr(listener, address->ai_addr) == 0 && rdma_listen(listener, 1) == 0);
    freeaddrinfo(address);
    printf("listening on port %u\n", ntohs(rdma_get_src_port(listener)));
    raw->id = await_event(raw, RDMA_CM_EVENT_CONNECT_REQUEST);
    create_queues(raw, RAW_SLOTS);
    struct rdma_conn_param param = usual;
    param.responder_resources = 0;
    CHECK(rdma_accept(raw->id, &param) == 0);
    await_event(raw, RDMA_CM_EVENT_ESTABLISHED);
    rdma_destroy_id(listener);
    return raw;
}

void raw_close(struct raw *raw)
{
    rdma_disconnect(raw->id);
    rdma_destroy_qp(raw->id);
    ibv_dereg_mr(raw->mr);
    ibv_destroy_cq(raw->sends);
    ibv_destroy_cq(raw->receives);
    ibv_dealloc_pd(raw->pd);
    rdma_destroy_id(raw->id);
    rdma_destroy_event_channel(raw->channel);
    free(raw);
}

void raw_put(struct kit_writer *writer, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        kit_put_u32(writer, words[i]);
    }
    CHECK(!writer->overflow);
}

bool raw_matches(struct kit_reader *reader, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t word = kit_get_u32(reader);
        if (reader->overflow || (words[i] == ANY ? word == 0 : word != words[i])) {
            fprintf(stderr, "word %zu is %#x, not %#x\n", i, word, words[i]);
            return false;
        }
    }
    return true;
}

/* Any event on an established connection is its end. */
static struct ibv_wc await_completion(struct raw *raw, struct ibv_cq *cq, bool or_disconnect)
{
    struct ibv_wc completion = {0};
    uint64_t deadline = kit_now_us() + PATIENCE_MS * UINT64_C(1000);
    for (bool ended = false; ibv_poll_cq(cq, 1, &completion) == 0; usleep(500)) {
        if (ended) {
            return (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR};
        }
        ended = or_disconnect && poll(&(struct pollfd){raw->channel->fd, POLLIN, 0}, 1, 0) == 1;
        CHECK(kit_now_us() < deadline);
    }
    return completion;
}

bool raw_send(struct raw *raw)
{
    struct ibv_sge sge = {(uintptr_t) raw->outgoing, raw->out.used, raw->mr->lkey};
    struct ibv_send_wr request = {
        .sg_list = &sge, .num_sge = sge.length > 0, .opcode = IBV_WR_SEND};
    struct ibv_send_wr *bad;
    raw->out.used = 0;
    return ibv_post_send(raw->id->qp, &request, &bad) == 0 &&
           await_completion(raw, raw->sends, true).status == IBV_WC_SUCCESS;
}

bool raw_receive(struct raw *raw)
{
    struct ibv_wc completion = await_completion(raw, raw->receives, true);
    if (completion.status != IBV_WC_SUCCESS) {
        return false;
    }
    memcpy(raw->received, raw->slots[completion.wr_id], completion.byte_len);
    raw->in = kit_reader_on(raw->received, completion.byte_len);
    post_receive(raw, completion.wr_id);
    return true;
}

enum ibv_wc_status raw_move(struct raw *raw, enum ibv_wr_opcode opcode, uint32_t key,
                            uint64_t address, uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t) raw->window, length, raw->mr->lkey};
    struct ibv_send_wr request = {
        .sg_list = &sge, .num_sge = 1, .opcode = opcode, .wr.rdma = {address, key}};
    struct ibv_send_wr *bad;
    CHECK(ibv_post_send(raw->id->qp, &request, &bad) == 0);
    return await_completion(raw, raw->sends, false).status;
}

void raw_await_disconnect(struct raw *raw)
{
    await_event(raw, RDMA_CM_EVENT_DISCONNECTED);
}
