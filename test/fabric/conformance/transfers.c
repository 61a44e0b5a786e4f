/* Requests on a connected pair that succeed, and the queues around them. */
#include "test/fabric/conformance/cases.h"

static void send_sizes(void)
{
    static const uint32_t sizes[] = {0, 1, 80, 81, 1025, 16384, 16385, BUFFER_SIZE};
    connect_pair();
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        struct ibv_wc wc;
        memset(b.bytes, 0, BUFFER_SIZE);
        REQUIRE(!post_receive(&b, BUFFER_SIZE) && !post(&a, request(IBV_WR_SEND, sizes[i])));
        REQUIRE(wait_for_completion(&a, &wc) && wc.status == IBV_WC_SUCCESS);
        note_completion(&b);
        note_same(0, sizes[i]);
    }
}

static void scatter_and_gather(void)
{
    connect_pair();
    struct ibv_sge parts[] = {{(uintptr_t) b.bytes, 7, b.mr->lkey},
                              {(uintptr_t) b.bytes + 7, 500, b.mr->lkey}};
    struct ibv_recv_wr *refused;
    REQUIRE(!ibv_post_recv(b.qp, &(struct ibv_recv_wr){9, NULL, parts, 2}, &refused));
    struct ibv_send_wr *wr = request(IBV_WR_SEND, 100);
    wr->sg_list[1] = (struct ibv_sge){(uintptr_t) a.bytes + 100, 200, a.mr->lkey};
    wr->num_sge = 2;
    REQUIRE(!post(&a, wr));
    note_completion(&a);
    note_completion(&b);
    note_same(0, 300);
}

static void inline_data(void)
{
    char message[24];
    connect_pair();
    memcpy(message, a.bytes, sizeof(message));
    struct ibv_send_wr *wr = request(IBV_WR_SEND, sizeof(message));
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t) message, sizeof(message), 0};
    wr->send_flags |= IBV_SEND_INLINE;
    REQUIRE(!post_receive(&b, 100) && !post(&a, wr));
    memset(message, 0, sizeof(message));
    note_completion(&a);
    note_completion(&b);
    note_same(0, sizeof(message));
    wr = request(IBV_WR_SEND, 5000);
    wr->send_flags |= IBV_SEND_INLINE;
    note_code("too-long", post(&a, wr));
}

static void write_and_read(void)
{
    connect_pair();
    REQUIRE(!post(&a, request(IBV_WR_RDMA_WRITE, 70000)));
    REQUIRE(!post(&a, request(IBV_WR_RDMA_READ, 8)));
    note_completion(&a);
    note_completion(&a);
    note_same(0, 70000);
    note_same(0, 70001);
    REQUIRE(!post(&a, request(IBV_WR_RDMA_READ, BUFFER_SIZE)));
    note_completion(&a);
    note_same(0, BUFFER_SIZE);
    note_early_completion(&b);
}

static void no_bytes_without_a_key(enum ibv_wr_opcode opcode)
{
    connect_pair();
    struct ibv_send_wr *wr = request(opcode, 0);
    wr->wr.rdma.rkey = 0;
    wr->wr.rdma.remote_addr = 0;
    note_code("post", post(&a, wr));
    note_completion(&a);
    note_state(&b);
}

static void empty_write(void)
{
    no_bytes_without_a_key(IBV_WR_RDMA_WRITE);
}

static void empty_read(void)
{
    no_bytes_without_a_key(IBV_WR_RDMA_READ);
}

static void immediates(void)
{
    connect_pair();
    REQUIRE(!post_receive(&b, 100) && !post_receive(&b, 0));
    REQUIRE(!post(&a, request(IBV_WR_SEND_WITH_IMM, 10)));
    REQUIRE(!post(&a, request(IBV_WR_RDMA_WRITE_WITH_IMM, 600)));
    note_completion(&a);
    note_completion(&a);
    note_completion(&b);
    note_completion(&b);
    note_same(0, 600);
}

static void atomics(void)
{
    uint64_t *found = (uint64_t *) a.bytes;
    uint64_t *target = (uint64_t *) b.bytes;
    connect_pair();
    *target = 37;
    for (int step = 0; step < 3; step++) {
        struct ibv_send_wr *wr =
            request(step ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
        wr->wr.atomic.compare_add = step ? 42 : 5;
        wr->wr.atomic.swap = step;
        REQUIRE(!post(&a, wr));
        note_completion(&a);
        note("%d>%d", (int) *found, (int) *target);
    }
}

static void unsignalled(void)
{
    connect_pair();
    struct ibv_send_wr *wr = request(IBV_WR_RDMA_WRITE, 8);
    wr->send_flags = 0;
    REQUIRE(!post(&a, wr) && !post(&a, request(IBV_WR_RDMA_WRITE, 8)));
    note_completion(&a);
    note_early_completion(&a);
}

static void unsignalled_requests_fill_the_queue(void)
{
    int error = 0;
    connect_pair();
    for (uint32_t i = 0; i <= a.init.cap.max_send_wr && !error; i++) {
        struct ibv_send_wr *wr = request(IBV_WR_RDMA_WRITE, 8);
        wr->send_flags = 0;
        error = post(&a, wr);
        usleep(2000);
    }
    note_code("one-too-many", error);
}

static void refused_requests(void)
{
    struct ibv_send_wr *refused = NULL;
    connect_pair();
    struct ibv_send_wr good = *request(IBV_WR_RDMA_WRITE, 8);
    good.next = request(IBV_WR_RDMA_WRITE, 8);
    good.next->sg_list = calloc(100, sizeof(struct ibv_sge));
    good.next->num_sge = 100;
    note_code("many-sges", ibv_post_send(a.qp, &good, &refused));
    note("second-refused=%d", refused == good.next);
    note_completion(&a);
    free(good.next->sg_list);
}

static void receiver_late(void)
{
    connect_pair();
    REQUIRE(!post(&a, request(IBV_WR_SEND, 100000)) && !post(&a, request(IBV_WR_RDMA_WRITE, 0)));
    note_early_completion(&a);
    REQUIRE(!post_receive(&b, BUFFER_SIZE));
    note_completion(&b);
    note_completion(&a);
    note_completion(&a);
    note_same(0, 100000);
}

static void send_to_b(int flags)
{
    struct ibv_wc wc;
    struct ibv_send_wr *wr = request(IBV_WR_SEND, 8);
    wr->send_flags |= flags;
    REQUIRE(!post_receive(&b, 8) && !post(&a, wr));
    REQUIRE(wait_for_completion(&a, &wc) && wait_for_completion(&b, &wc));
}

static void take_completion_event(void)
{
    struct ibv_cq *cq;
    void *user;
    REQUIRE(wait_until_readable(b.channel->fd) && !ibv_get_cq_event(b.channel, &cq, &user));
    note("event-for-b=%d", cq == b.cq && user == &b);
    ibv_ack_cq_events(cq, 1);
}

static void notification(void)
{
    connect_pair();
    send_to_b(0);
    note_readable("unarmed", b.channel->fd);
    REQUIRE(!ibv_req_notify_cq(b.cq, 0));
    send_to_b(0);
    send_to_b(0);
    take_completion_event();
    note_readable("once", b.channel->fd);
}

static void solicited_notification(void)
{
    connect_pair();
    REQUIRE(!ibv_req_notify_cq(b.cq, 1));
    send_to_b(0);
    note_readable("unsolicited", b.channel->fd);
    send_to_b(IBV_SEND_SOLICITED);
    note_readable("solicited", b.channel->fd);
}

static void shared_receives(void)
{
    struct ibv_srq_attr attr = {.srq_limit = 2};
    create_srq(&b, DEPTH);
    connect_pair();
    REQUIRE(!post_receive(&b, 8) && !post_receive(&b, 8) && !post_receive(&b, 8));
    note_code("arm", ibv_modify_srq(b.init.srq, &attr, IBV_SRQ_LIMIT));
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&b);
    note_readable("two-left", context->async_fd);
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&b);
    note_async_event();
    note("disarmed=%d", ibv_query_srq(b.init.srq, &attr) == 0 && attr.srq_limit == 0);
}

static void own_receive_beside_shared(void)
{
    struct ibv_recv_wr *refused;
    create_srq(&b, DEPTH);
    connect_pair();
    note("refused=%d", ibv_post_recv(b.qp, &(struct ibv_recv_wr){0}, &refused) != 0);
}

static void resized_cq(void)
{
    connect_pair();
    for (int i = 0; i < 3; i++) {
        struct ibv_wc wc;
        REQUIRE(!post_receive(&b, 500) && !post(&a, request(IBV_WR_SEND, 200)));
        REQUIRE(wait_for_completion(&a, &wc));
    }
    int error = ibv_resize_cq(b.cq, 1000);
    note_code("grow", error);
    note_code("below-contents", ibv_resize_cq(b.cq, 1));
    note_completion(&b);
    note_completion(&b);
    note_completion(&b);
    note_same(0, 200);
}

static void reuse_after_reset(void)
{
    connect_pair();
    send_to_b(0);
    REQUIRE(!move(&a, IBV_QPS_RESET, 0) && !move(&b, IBV_QPS_RESET, 0));
    connect_pair();
    REQUIRE(!post_receive(&b, 8) && !post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&a);
    note_completion(&b);
}

const struct test_case transfer_cases[] = {
    CASE(send_sizes, ANY_DEVICE),
    CASE(scatter_and_gather, ANY_DEVICE),
    CASE(inline_data, ANY_DEVICE),
    CASE(write_and_read, ANY_DEVICE),
    CASE(empty_write, ANY_DEVICE),
    CASE(empty_read, ANY_DEVICE),
    CASE(immediates, IB_TRANSPORT),
    CASE(atomics, IB_TRANSPORT),
    CASE(unsignalled, ANY_DEVICE),
    CASE(unsignalled_requests_fill_the_queue, ANY_DEVICE),
    CASE(refused_requests, ANY_DEVICE),
    CASE(receiver_late, IB_TRANSPORT),
    CASE(notification, ANY_DEVICE),
    CASE(solicited_notification, ANY_DEVICE),
    CASE(shared_receives, ANY_DEVICE),
    CASE(own_receive_beside_shared, IB_TRANSPORT),
    CASE(resized_cq, ANY_DEVICE),
    CASE(reuse_after_reset, IB_TRANSPORT),
    {0},
};
