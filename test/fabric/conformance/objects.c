/* Creating, changing and destroying objects. */
#include <fcntl.h>
#include <sys/mman.h>

#include "test/fabric/conformance/cases.h"

static void port_queries(void)
{
    struct ibv_port_attr port;
    struct ibv_gid_entry entry;
    note_code("port0", ibv_query_port(context, 0, &port));
    note_code("past-last-port", ibv_query_port(context, limits.phys_port_cnt + 1, &port));
    note_code("port1", ibv_query_port(context, 1, &port));
    note("%s", ibv_port_state_str(port.state));
    note_code("last-gid", ibv_query_gid_ex(context, 1, port.gid_tbl_len - 1, &entry, 0));
    note_code("past-last-gid", ibv_query_gid_ex(context, 1, port.gid_tbl_len, &entry, 0));
    note("no-room-for-gids=%d", (int) ibv_query_gid_table(context, &entry, 0, 0));
}

static void offered_features(void)
{
    note("atomics=%d", limits.atomic_cap != IBV_ATOMIC_NONE);
    a.init.qp_type = IBV_QPT_UD;
    note_errno("ud", !ibv_create_qp(pd, &a.init));
}

static void size_limits(void)
{
    note_errno("empty-cq", !ibv_create_cq(context, 0, NULL, NULL, 0));
    note_errno("large-cq", !ibv_create_cq(context, limits.max_cqe + 1, NULL, NULL, 0));
    note_errno("vector", !ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors));
    a.init.cap.max_send_wr = limits.max_qp_wr + 1;
    note_errno("deep-qp", !ibv_create_qp(pd, &a.init));
    b.init.cap.max_send_sge = limits.max_sge + 1;
    note_errno("many-sges", !ibv_create_qp(pd, &b.init));
    b.init.cap = (struct ibv_qp_cap){1, 1, 1, 1, 1 << 16};
    note_errno("large-inline", !ibv_create_qp(pd, &b.init));
    struct ibv_srq_init_attr srq = {.attr = {limits.max_srq_wr + 1, 1, 0}};
    note_errno("deep-srq", !ibv_create_srq(pd, &srq));
}

static void registration(void)
{
    char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    note_errno("remote-write-alone", !ibv_reg_mr(pd, a.bytes, 8, IBV_ACCESS_REMOTE_WRITE));
    note_errno("atomic-alone", !ibv_reg_mr(pd, a.bytes, 8, IBV_ACCESS_REMOTE_ATOMIC));
    note_errno("no-bytes", !ibv_reg_mr(pd, a.bytes, 0, 0));
    note_errno("read-only-for-writing", !ibv_reg_mr(pd, page, 8, IBV_ACCESS_LOCAL_WRITE));
    note_errno("read-only-for-reading", !ibv_reg_mr(pd, page, 8, IBV_ACCESS_REMOTE_READ));
    munmap(page, 4096);
    note_errno("unmapped", !ibv_reg_mr(pd, page, 8, 0));
}

static void objects_in_use(void)
{
    create_srq(&a, DEPTH);
    create_qp(&a);
    note_code("pd", ibv_dealloc_pd(pd));
    note_code("cq", ibv_destroy_cq(a.cq));
    note_code("channel", ibv_destroy_comp_channel(a.channel));
    note_code("srq", ibv_destroy_srq(a.init.srq));
    note_code("qp", ibv_destroy_qp(a.qp));
    note_code("srq", ibv_destroy_srq(a.init.srq));
    note_code("cq", ibv_destroy_cq(a.cq));
    note_code("channel", ibv_destroy_comp_channel(a.channel));
}

/* Counts the attributes that a transition does without, and then makes it. */
static void try_without_each(enum ibv_qp_state state, int mask)
{
    int accepted = 0;
    for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
        accepted += (mask & bit) && move(&a, state, mask & ~bit) != EINVAL;
    }
    note("incomplete-accepted=%d", accepted);
    note_code("with-qkey", move(&a, state, mask | IBV_QP_QKEY));
    note_code("complete", move(&a, state, mask));
}

static void required_attributes(void)
{
    create_qp(&a);
    aim(&a, &a);
    try_without_each(IBV_QPS_INIT, INIT_MASK);
    try_without_each(IBV_QPS_RTR, RTR_MASK);
    try_without_each(IBV_QPS_RTS, RTS_MASK);
    note_state(&a);
}

static void illegal_transitions(void)
{
    create_qp(&a);
    aim(&a, &a);
    note_code("reset-rtr", move(&a, IBV_QPS_RTR, RTR_MASK));
    note_code("reset-err", move(&a, IBV_QPS_ERR, 0));
    REQUIRE(!move(&a, IBV_QPS_RESET, 0) && !move(&a, IBV_QPS_INIT, INIT_MASK));
    note_code("init-rts", move(&a, IBV_QPS_RTS, RTS_MASK));
    REQUIRE(!move(&a, IBV_QPS_RTR, RTR_MASK));
    note_code("rtr-rtr", move(&a, IBV_QPS_RTR, RTR_MASK));
    REQUIRE(!move(&a, IBV_QPS_RTS, RTS_MASK));
    note_code("rts-init", move(&a, IBV_QPS_INIT, INIT_MASK));
    note_code("rts-timeout", move(&a, IBV_QPS_RTS, IBV_QP_TIMEOUT));
    note_code("rts-rnr-timer", move(&a, IBV_QPS_RTS, IBV_QP_MIN_RNR_TIMER));
    note_code("rts-err", move(&a, IBV_QPS_ERR, 0));
    note_code("err-rts", move(&a, IBV_QPS_RTS, 0));
    note_code("err-reset", move(&a, IBV_QPS_RESET, 0));
}

static void attribute_values(void)
{
    create_qp(&a);
    aim(&a, &a);
    a.attr.port_num = 9;
    note_code("port", move(&a, IBV_QPS_INIT, INIT_MASK));
    a.attr.port_num = 1;
    REQUIRE(!move(&a, IBV_QPS_INIT, INIT_MASK));
    a.attr.max_dest_rd_atomic = 255;
    a.attr.ah_attr.port_num = 9;
    note_code("av-port", move(&a, IBV_QPS_RTR, RTR_MASK));
    a.attr.ah_attr.port_num = 1;
    a.attr.max_dest_rd_atomic = 1;
    a.attr.ah_attr.grh.sgid_index = 7;
    note_code("empty-gid", move(&a, IBV_QPS_RTR, RTR_MASK));
    a.attr.ah_attr.is_global = 0;
    note_code("no-grh", move(&a, IBV_QPS_RTR, RTR_MASK));
    aim(&a, &a);
    move(&a, IBV_QPS_RTR, RTR_MASK);
    a.attr.max_rd_atomic = 255;
    note_code("read-depth", move(&a, IBV_QPS_RTS, RTS_MASK));
    a.attr.max_rd_atomic = 1;
    a.attr.timeout = 32;
    note_code("timeout", move(&a, IBV_QPS_RTS, RTS_MASK));
}

static void posting_too_early(void)
{
    create_qp(&a);
    note_code("receive-in-reset", post_receive(&a, 8));
    REQUIRE(!move(&a, IBV_QPS_INIT, INIT_MASK));
    note_code("receive-in-init", post_receive(&a, 8));
    note_code("send-in-init", post(&a, request(IBV_WR_SEND, 8)));
}

static void full_receive_queue(void)
{
    int error = 0;
    uint32_t posted = 0;
    create_qp(&a);
    REQUIRE(!move(&a, IBV_QPS_INIT, INIT_MASK));
    while (posted < 100 * DEPTH && !(error = post_receive(&a, 8))) {
        posted++;
    }
    note_code("overflow", error);
    note("as-granted=%d", posted == a.init.cap.max_recv_wr);
}

static void empty_event_queues(void)
{
    struct ibv_cq *cq;
    void *user;
    struct ibv_async_event event;
    struct rdma_cm_event *cm_event;
    fcntl(a.channel->fd, F_SETFL, O_NONBLOCK);
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    fcntl(a.events->fd, F_SETFL, O_NONBLOCK);
    note_errno("completions", ibv_get_cq_event(a.channel, &cq, &user));
    note_errno("async", ibv_get_async_event(context, &event));
    note_errno("cm", rdma_get_cm_event(a.events, &cm_event));
}

const struct test_case object_cases[] = {
    CASE(port_queries, ANY_DEVICE),          CASE(offered_features, ANY_DEVICE),
    CASE(size_limits, ANY_DEVICE),           CASE(registration, ANY_DEVICE),
    CASE(objects_in_use, ANY_DEVICE),        CASE(required_attributes, IB_TRANSPORT),
    CASE(illegal_transitions, IB_TRANSPORT), CASE(attribute_values, IB_TRANSPORT),
    CASE(posting_too_early, ANY_DEVICE),     CASE(full_receive_queue, ANY_DEVICE),
    CASE(empty_event_queues, ANY_DEVICE),    {0},
};
