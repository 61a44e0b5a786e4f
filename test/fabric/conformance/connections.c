/* The connection manager. */
#include <arpa/inet.h>

#include "test/fabric/conformance/cases.h"

static struct rdma_conn_param *offer(const char *greeting, uint8_t length)
{
    static char data[256];
    static struct rdma_conn_param param;
    memset(data, 0, sizeof(data));
    memcpy(data, greeting, strlen(greeting) + 1);
    param = (struct rdma_conn_param){data, length, 2, 4, 0, 5, 6, 0, 0};
    return &param;
}

static void give_qp(struct side *side)
{
    REQUIRE(!rdma_create_qp(side->id, pd, &side->init));
    side->qp = side->id->qp;
}

static void prepare_call(void)
{
    listen_on_b(RDMA_PS_TCP);
    resolve_from_a(RDMA_PS_TCP);
    give_qp(&a);
}

static void call(void)
{
    prepare_call();
    REQUIRE(!rdma_connect(a.id, offer("hello", 6)));
    skip_cm_event(&b, RDMA_CM_EVENT_CONNECT_REQUEST);
}

static void establish(void)
{
    call();
    give_qp(&b);
    REQUIRE(!rdma_accept(b.id, NULL));
    skip_cm_event(&a, RDMA_CM_EVENT_ESTABLISHED);
    skip_cm_event(&b, RDMA_CM_EVENT_ESTABLISHED);
}

static void note_negotiated(struct side *side)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    REQUIRE(!ibv_query_qp(side->qp, &attr, RTR_MASK | RTS_MASK, &init));
    note("reads=%u/%u", attr.max_rd_atomic, attr.max_dest_rd_atomic);
    if (!is_iwarp()) {
        note("retry=%u rnr=%u rnr-timer=%u timeout=%u", attr.retry_cnt, attr.rnr_retry,
             attr.min_rnr_timer, attr.timeout);
    }
}

static void handshake(void)
{
    prepare_call();
    REQUIRE(!rdma_connect(a.id, offer("hello", 6)));
    note_cm_event(&b);
    note("inherits-context=%d ports-match=%d", b.id->context == &b,
         rdma_get_dst_port(b.id) == rdma_get_src_port(a.id));
    give_qp(&b);
    struct rdma_conn_param *answer = offer("welcome", 8);
    answer->responder_resources = 4;
    answer->initiator_depth = 2;
    answer->rnr_retry_count = 3;
    REQUIRE(!post_receive(&b, 8) && !rdma_accept(b.id, answer));
    note_cm_event(&a);
    note_cm_event(&b);
    note_negotiated(&a);
    note_negotiated(&b);
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&b);
}

static void move_as_told(struct side *side, enum ibv_qp_state state)
{
    int mask = 0;
    side->attr.qp_state = state;
    int failed = rdma_init_qp_attr(side->id, &side->attr, &mask);
    note_errno("attributes", failed);
    if (!failed) {
        note("mask=%#x", mask);
        note_code("modify", ibv_modify_qp(side->qp, &side->attr, mask));
    }
}

static void handshake_with_own_qps(void)
{
    listen_on_b(RDMA_PS_TCP);
    resolve_from_a(RDMA_PS_TCP);
    create_qp(&a);
    create_qp(&b);
    move_as_told(&a, IBV_QPS_INIT);
    struct rdma_conn_param *param = offer("", 0);
    param->qp_num = a.qp->qp_num;
    REQUIRE(!rdma_connect(a.id, param));
    skip_cm_event(&b, RDMA_CM_EVENT_CONNECT_REQUEST);
    for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        move_as_told(&b, state);
    }
    param->qp_num = b.qp->qp_num;
    REQUIRE(!post_receive(&b, 8) && !rdma_accept(b.id, param));
    note_cm_event(&a);
    for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS && !is_iwarp(); state++) {
        move_as_told(&a, state);
    }
    note_errno("establish", rdma_establish(a.id));
    note_cm_event(&b);
    REQUIRE(!post(&a, request(IBV_WR_SEND, 8)));
    note_completion(&b);
}

static void private_data_limits(void)
{
    prepare_call();
    int failed = rdma_connect(a.id, offer("", 57));
    note_errno("connect-57", failed);
    if (failed) {
        resolve_from_a(RDMA_PS_TCP);
        give_qp(&a);
        note_errno("connect-56", rdma_connect(a.id, offer("", 56)));
    }
    skip_cm_event(&b, RDMA_CM_EVENT_CONNECT_REQUEST);
    give_qp(&b);
    note_errno("accept-197", rdma_accept(b.id, offer("", 197)));
}

static void rejection(void)
{
    call();
    REQUIRE(!rdma_reject(b.id, "busy", 5));
    note_cm_event(&a);
    note_state(&a);
}

static void request_destroyed(void)
{
    call();
    REQUIRE(!rdma_destroy_id(b.id));
    note_cm_event(&a);
}

static void caller_destroyed(void)
{
    call();
    rdma_destroy_qp(a.id);
    REQUIRE(!rdma_destroy_id(a.id));
    note_readable("b", b.events->fd);
}

static void nobody_listens(void)
{
    prepare_call();
    REQUIRE(!rdma_destroy_id(listener));
    int failed = rdma_connect(a.id, NULL);
    note_errno("connect", failed);
    if (!failed) {
        note_cm_event(&a);
    }
}

static void disconnection(void)
{
    establish();
    REQUIRE(!post_receive(&a, 8) && !rdma_disconnect(a.id));
    note_completion(&a);
    note_cm_event(&b);
    note_state(&b);
    note_errno("answer", rdma_disconnect(b.id));
    note_cm_event(&a);
    note_errno("again", rdma_disconnect(a.id));
}

static void connected_id_destroyed(void)
{
    establish();
    rdma_destroy_qp(a.id);
    REQUIRE(!rdma_destroy_id(a.id));
    note_cm_event(&b);
}

static void binding(void)
{
    struct sockaddr_in any = {.sin_family = AF_INET};
    struct sockaddr_in foreign = {AF_INET, 0, {htonl(0x0a0100c8)}, {0}};
    listen_on_b(RDMA_PS_TCP);
    REQUIRE(!rdma_create_id(a.events, &a.id, NULL, RDMA_PS_TCP));
    note_errno("taken", rdma_bind_addr(a.id, (struct sockaddr *) &own_address));
    REQUIRE(!rdma_create_id(a.events, &a.id, NULL, RDMA_PS_TCP));
    note_errno("not-ours", rdma_bind_addr(a.id, (struct sockaddr *) &foreign));
    note_errno("wildcard", rdma_bind_addr(a.id, (struct sockaddr *) &any));
    note("device=%d port=%d", a.id->verbs != NULL, rdma_get_src_port(a.id) != 0);
    note_errno("twice", rdma_bind_addr(a.id, (struct sockaddr *) &any));
}

static void migration(void)
{
    call();
    REQUIRE(b.events = rdma_create_event_channel());
    note_errno("migrate", rdma_migrate_id(b.id, b.events));
    give_qp(&b);
    REQUIRE(!rdma_accept(b.id, NULL));
    skip_cm_event(&a, RDMA_CM_EVENT_ESTABLISHED);
    note_cm_event(&b);
}

static void datagram_service(void)
{
    listen_on_b(RDMA_PS_UDP);
    resolve_from_a(RDMA_PS_UDP);
    a.init.qp_type = b.init.qp_type = IBV_QPT_UD;
    give_qp(&a);
    REQUIRE(!rdma_connect(a.id, offer("who", 4)));
    note_cm_event(&b);
    give_qp(&b);
    REQUIRE(!post_receive(&b, 100) && !rdma_accept(b.id, offer("me", 3)));
    struct rdma_cm_event *event = next_cm_event(&a);
    REQUIRE(event && event->event == RDMA_CM_EVENT_ESTABLISHED);
    struct ibv_send_wr *wr = request(IBV_WR_SEND, 8);
    REQUIRE(wr->wr.ud.ah = ibv_create_ah(pd, &event->param.ud.ah_attr));
    wr->wr.ud.remote_qpn = event->param.ud.qp_num;
    wr->wr.ud.remote_qkey = event->param.ud.qkey;
    REQUIRE(!post(&a, wr));
    note_completion(&b);
}

const struct test_case connection_cases[] = {
    CASE(handshake, ANY_DEVICE),
    CASE(handshake_with_own_qps, ANY_DEVICE),
    CASE(private_data_limits, ANY_DEVICE),
    CASE(rejection, ANY_DEVICE),
    CASE(request_destroyed, ANY_DEVICE),
    CASE(caller_destroyed, IB_TRANSPORT),
    CASE(nobody_listens, ANY_DEVICE),
    CASE(disconnection, ANY_DEVICE),
    CASE(connected_id_destroyed, ANY_DEVICE),
    CASE(binding, ANY_DEVICE),
    CASE(migration, ANY_DEVICE),
    CASE(datagram_service, IB_TRANSPORT),
    {0},
};
