/* Unreliable datagrams and multicast. */
#include "test/fabric/conformance/cases.h"

static struct ibv_send_wr *datagram(struct ibv_ah *ah, uint32_t length)
{
    struct ibv_send_wr *wr = request(IBV_WR_SEND, length);
    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = b.qp->qp_num;
    wr->wr.ud.remote_qkey = QKEY;
    return wr;
}

static void datagram_and_answer(void)
{
    struct ibv_wc wc;
    struct ibv_send_wr *wr = datagram(make_datagram_pair(), 100);
    REQUIRE(!post_receive(&b, GRH_SIZE + 100) && !post(&a, wr));
    note_completion(&a);
    REQUIRE(wait_for_completion(&b, &wc));
    note("length=%u from-a=%d", wc.byte_len, wc.src_qp == a.qp->qp_num);
    note_same(GRH_SIZE, 100);
    REQUIRE(wr->wr.ud.ah = ibv_create_ah_from_wc(pd, &wc, (struct ibv_grh *) b.bytes, 1));
    wr->wr.ud.remote_qpn = wc.src_qp;
    wr->opcode = IBV_WR_SEND_WITH_IMM;
    wr->num_sge = 0;
    REQUIRE(!post_receive(&a, GRH_SIZE) && !post(&b, wr));
    note_completion(&a);
}

static void datagram_without_grh(void)
{
    make_datagram_pair();
    a.attr.ah_attr.is_global = 0;
    struct ibv_ah *ah = ibv_create_ah(pd, &a.attr.ah_attr);
    note_errno("handle", !ah);
    if (ah) {
        REQUIRE(!post_receive(&b, 200) && !post(&a, datagram(ah, 100)));
        note_completion(&b);
        note_same(GRH_SIZE, 100);
    }
}

static void queue_keys(void)
{
    struct ibv_send_wr *wr = datagram(make_datagram_pair(), 8);
    wr->wr.ud.remote_qkey = QKEY + 1;
    REQUIRE(!post_receive(&b, 100) && !post(&a, wr));
    note_completion(&a);
    note_early_completion(&b);
    wr->wr.ud.remote_qkey = 0x80000000;
    REQUIRE(!post(&a, wr));
    note_completion(&a);
    note_early_completion(&b);
}

static void datagram_without_receive(void)
{
    struct ibv_ah *ah = make_datagram_pair();
    REQUIRE(!post(&a, datagram(ah, 8)));
    note_completion(&a);
    usleep(200000);
    REQUIRE(!post_receive(&b, 100) && !post(&a, datagram(ah, 9)));
    note_completion(&b);
}

static void datagram_past_mtu(void)
{
    struct ibv_port_attr port;
    struct ibv_ah *ah = make_datagram_pair();
    REQUIRE(!ibv_query_port(context, 1, &port));
    uint32_t mtu = 128U << port.active_mtu;
    REQUIRE(!post_receive(&b, 2 * mtu) && !post_receive(&b, 2 * mtu));
    REQUIRE(!post(&a, datagram(ah, mtu)));
    note_completion(&a);
    note_early_completion(&b);
    REQUIRE(!post(&a, datagram(ah, mtu + 1)));
    note_completion(&a);
    note_early_completion(&b);
    note_state(&a);
}

static void no_room_for_grh(void)
{
    struct ibv_ah *ah = make_datagram_pair();
    REQUIRE(!post_receive(&b, GRH_SIZE + 99) && !post(&a, datagram(ah, 100)));
    note_completion(&a);
    note_completion(&b);
}

static void multicast(void)
{
    const union ibv_gid group = {.raw = {0xff, 0x0e, [15] = 9}};
    const uint16_t lid = 0xc009;
    make_datagram_pair();
    note_code("attach", ibv_attach_mcast(b.qp, &group, lid));
    note_code("again", ibv_attach_mcast(b.qp, &group, lid));
    note_code("not-a-group", ibv_attach_mcast(b.qp, &a.attr.ah_attr.grh.dgid, lid));
    note_code("destroy-attached", ibv_destroy_qp(b.qp));
    note_code("detach", ibv_detach_mcast(b.qp, &group, lid));
    note_code("again", ibv_detach_mcast(b.qp, &group, lid));
}

static void multicast_delivery(void)
{
    const union ibv_gid group = {.raw = {0xff, 0x12, [15] = 9}};
    make_datagram_pair();
    a.attr.ah_attr.grh.dgid = group;
    a.attr.ah_attr.dlid = 0xc009;
    struct ibv_send_wr *wr = datagram(ibv_create_ah(pd, &a.attr.ah_attr), 8);
    wr->wr.ud.remote_qpn = 0xffffff;
    wr->send_flags = 0;
    REQUIRE(!ibv_attach_mcast(a.qp, &group, 0xc009) && !ibv_attach_mcast(b.qp, &group, 0xc009));
    REQUIRE(!post_receive(&a, 100) && !post_receive(&b, 100) && !post(&a, wr));
    note_completion(&a);
    note_completion(&b);
    REQUIRE(!ibv_detach_mcast(b.qp, &group, 0xc009) && !post_receive(&b, 100) && !post(&a, wr));
    note_early_completion(&b);
}

const struct test_case datagram_cases[] = {
    CASE(datagram_and_answer, IB_TRANSPORT),
    CASE(datagram_without_grh, IB_TRANSPORT),
    CASE(queue_keys, IB_TRANSPORT),
    CASE(datagram_without_receive, IB_TRANSPORT),
    CASE(datagram_past_mtu, IB_TRANSPORT),
    CASE(no_room_for_grh, IB_TRANSPORT),
    CASE(multicast, IB_TRANSPORT),
    CASE(multicast_delivery, IB_LINK),
    {0},
};
