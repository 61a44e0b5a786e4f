/* Requests on a connected pair that fail, and what becomes of both QPs. */
#include "test/fabric/conformance/cases.h"

static void note_outcome(struct ibv_send_wr *wr)
{
    REQUIRE(!post(&a, wr));
    note_completion(&a);
    if (is_iwarp()) {
        note_cm_event(&b);
    }
    note_state(&a);
    note_state(&b);
}

static struct ibv_mr *register_again(struct side *side, struct ibv_pd *domain, int access)
{
    REQUIRE(domain && (side->mr = ibv_reg_mr(domain, side->bytes, 4096, access)));
    return side->mr;
}

static void wrong_local_key(void)
{
    connect_pair();
    struct ibv_send_wr *wr = request(IBV_WR_RDMA_WRITE, 100);
    wr->sg_list[0].lkey ^= 0x5500;
    wr->send_flags = 0;
    note_outcome(wr);
}

static void past_local_region(void)
{
    connect_pair();
    register_again(&a, pd, ALL_ACCESS);
    note_outcome(request(IBV_WR_RDMA_WRITE, 4097));
}

static void local_region_of_another_domain(void)
{
    connect_pair();
    register_again(&a, ibv_alloc_pd(context), ALL_ACCESS);
    note_outcome(request(IBV_WR_RDMA_WRITE, 100));
}

static void read_into_read_only_region(void)
{
    connect_pair();
    register_again(&a, pd, 0);
    note_outcome(request(IBV_WR_RDMA_READ, 100));
}

static void deregistered_remote_key(void)
{
    connect_pair();
    struct ibv_send_wr *wr = request(IBV_WR_RDMA_READ, 100);
    REQUIRE(!ibv_dereg_mr(b.mr));
    note_outcome(wr);
    if (!is_iwarp()) {
        note_async_event();
    }
}

static void past_remote_region(void)
{
    connect_pair();
    register_again(&b, pd, ALL_ACCESS);
    note_outcome(request(IBV_WR_RDMA_READ, 4097));
}

static void remote_region_of_another_domain(void)
{
    connect_pair();
    register_again(&b, ibv_alloc_pd(context), ALL_ACCESS);
    note_outcome(request(IBV_WR_RDMA_READ, 100));
}

static void write_to_read_only_region(void)
{
    connect_pair();
    register_again(&b, pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    note_outcome(request(IBV_WR_RDMA_WRITE, 100));
    note_same(0, 100);
}

static void write_to_qp_without_the_right(void)
{
    b.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
    connect_pair();
    note_outcome(request(IBV_WR_RDMA_WRITE, 100));
}

static void atomic_on_region_without_the_right(void)
{
    connect_pair();
    register_again(&b, pd, ALL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC);
    note_outcome(request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8));
}

static void misaligned_atomic(void)
{
    connect_pair();
    struct ibv_send_wr *wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    wr->wr.atomic.remote_addr += 4;
    int error = post(&a, wr);
    note_code("post", error);
    if (!error) {
        note_completion(&a);
    }
}

static void receive_too_short(void)
{
    connect_pair();
    REQUIRE(!post_receive(&b, 99) && !post_receive(&b, 200));
    note_outcome(request(IBV_WR_SEND, 100));
    note_completion(&b);
    note_completion(&b);
}

static void receive_into_read_only_region(void)
{
    connect_pair();
    register_again(&b, pd, 0);
    REQUIRE(!post_receive(&b, 200));
    note_outcome(request(IBV_WR_SEND, 100));
    note_completion(&b);
}

static void receiver_never_ready(void)
{
    a.attr.rnr_retry = 2;
    connect_pair();
    note_outcome(request(IBV_WR_SEND, 100));
}

static void with_short_patience(void)
{
    a.attr.timeout = 10;
    a.attr.retry_cnt = 2;
}

static void peer_destroyed(void)
{
    with_short_patience();
    connect_pair();
    REQUIRE(!ibv_destroy_qp(b.qp) && !post_receive(&a, 8));
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&a);
    note_completion(&a);
    note_state(&a);
}

static void wrong_sequence_number(void)
{
    with_short_patience();
    a.attr.sq_psn = 1000;
    b.attr.rq_psn = 10;
    connect_pair();
    note_outcome(request(IBV_WR_RDMA_WRITE, 8));
    note_same(0, 8);
}

static void peer_ready_late(void)
{
    a.attr.timeout = 16;
    create_qp(&a);
    create_qp(&b);
    aim(&a, &b);
    aim(&b, &a);
    make_ready(&a);
    REQUIRE(!move(&b, IBV_QPS_INIT, INIT_MASK) && !post_receive(&b, 8));
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_early_completion(&a);
    REQUIRE(!move(&b, IBV_QPS_RTR, RTR_MASK));
    note_completion(&b);
    note_completion(&a);
    note_async_event();
}

static void flushing(void)
{
    connect_pair();
    REQUIRE(!post_receive(&a, 8) && !post_receive(&a, 8) && !move(&a, IBV_QPS_ERR, 0));
    note_completion(&a);
    note_completion(&a);
    note_code("late-receive", post_receive(&a, 8));
    note_early_completion(&a);
    note_code("late-send", post(&a, request(IBV_WR_SEND, 8)));
    note_early_completion(&a);
}

static void flushing_waiting_sends(void)
{
    connect_pair();
    struct ibv_send_wr *wr = request(IBV_WR_SEND, 8);
    wr->send_flags = 0;
    REQUIRE(!post(&a, wr) && !post(&a, request(IBV_WR_SEND, 8)));
    note_early_completion(&a);
    REQUIRE(!move(&a, IBV_QPS_ERR, 0));
    note_completion(&a);
    note_completion(&a);
}

static void failed_qp_leaves_shared_receives(void)
{
    create_srq(&b, DEPTH);
    connect_pair();
    REQUIRE(!post_receive(&b, 8) && !move(&b, IBV_QPS_ERR, 0));
    note_early_completion(&b);
    note_async_event();
}

static void completions_of_a_destroyed_qp(void)
{
    struct ibv_wc wc;
    connect_pair();
    REQUIRE(!post_receive(&b, 8) && !post(&a, request(IBV_WR_SEND, 8)));
    REQUIRE(wait_for_completion(&a, &wc));
    usleep(100000);
    REQUIRE(!ibv_destroy_qp(b.qp));
    note_early_completion(&b);
}

static void cq_overrun(void)
{
    REQUIRE(a.init.send_cq = ibv_create_cq(context, 3, NULL, NULL, 0));
    connect_pair();
    for (int i = 0; i <= a.init.send_cq->cqe; i++) {
        REQUIRE(!post(&a, request(IBV_WR_RDMA_WRITE, 8)));
    }
    REQUIRE(wait_until_readable(context->async_fd));
    note_async_event();
}

const struct test_case error_cases[] = {
    CASE(wrong_local_key, ANY_DEVICE),
    CASE(past_local_region, ANY_DEVICE),
    CASE(local_region_of_another_domain, ANY_DEVICE),
    CASE(read_into_read_only_region, ANY_DEVICE),
    CASE(deregistered_remote_key, ANY_DEVICE),
    CASE(past_remote_region, ANY_DEVICE),
    CASE(remote_region_of_another_domain, ANY_DEVICE),
    CASE(write_to_read_only_region, ANY_DEVICE),
    CASE(write_to_qp_without_the_right, IB_TRANSPORT),
    CASE(atomic_on_region_without_the_right, IB_TRANSPORT),
    CASE(misaligned_atomic, IB_TRANSPORT),
    CASE(receive_too_short, ANY_DEVICE),
    CASE(receive_into_read_only_region, ANY_DEVICE),
    CASE(receiver_never_ready, ANY_DEVICE),
    CASE(peer_destroyed, IB_TRANSPORT),
    CASE(wrong_sequence_number, IB_TRANSPORT),
    CASE(peer_ready_late, IB_TRANSPORT),
    CASE(flushing, ANY_DEVICE),
    CASE(flushing_waiting_sends, IB_TRANSPORT),
    CASE(failed_qp_leaves_shared_receives, ANY_DEVICE),
    CASE(completions_of_a_destroyed_qp, ANY_DEVICE),
    CASE(cq_overrun, ANY_DEVICE),
    {0},
};
