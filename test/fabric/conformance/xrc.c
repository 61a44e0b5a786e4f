/* XRC, which the kernel's software devices lack: a sends through b's QP to b's SRQ. */
#include <fcntl.h>
#include <stdio.h>

#include "test/fabric/conformance/cases.h"

static struct ibv_xrcd *domain;

static struct ibv_xrcd *open_domain(int fd, int flags)
{
    struct ibv_xrcd_init_attr init = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(context, &init);
}

static struct ibv_qp *open_receiver(struct ibv_xrcd *xrcd, uint32_t number)
{
    struct ibv_qp_open_attr attr = {IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                                        IBV_QP_OPEN_ATTR_TYPE,
                                    number, xrcd, NULL, IBV_QPT_XRC_RECV};
    return ibv_open_qp(context, &attr);
}

static void create_xrc_srq(struct ibv_pd *srq_pd, struct ibv_xrcd *xrcd)
{
    struct ibv_srq_init_attr_ex init = {
        .attr = {DEPTH, 1, 0},
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                     IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = srq_pd,
        .xrcd = xrcd,
        .cq = b.cq,
    };
    REQUIRE(b.init.srq = ibv_create_srq_ex(context, &init));
}

static void connect_xrc(void)
{
    REQUIRE(domain = open_domain(-1, O_CREAT));
    struct ibv_qp_init_attr_ex receiver = {
        .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
    REQUIRE(b.qp = ibv_create_qp_ex(context, &receiver));
    a.init.qp_type = IBV_QPT_XRC_SEND;
    a.attr.timeout = 8;
    create_xrc_srq(pd, domain);
    connect_pair();
}

static void note_xrc_request(enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr *wr = request(opcode, 8);
    REQUIRE(!ibv_get_srq_num(b.init.srq, &wr->qp_type.xrc.remote_srqn) && !post(&a, wr));
    note_completion(&a);
}

static void xrc_requests(void)
{
    connect_xrc();
    REQUIRE(!post_receive(&b, 8));
    note_xrc_request(IBV_WR_SEND);
    note_completion(&b);
    note_same(0, 8);
    note_xrc_request(IBV_WR_RDMA_WRITE);
    note_xrc_request(IBV_WR_RDMA_READ);
    note_xrc_request(IBV_WR_ATOMIC_FETCH_AND_ADD);
    note_code("send-on-receiver", post(&b, request(IBV_WR_SEND, 0)));
}

static void xrc_domain_files(void)
{
    FILE *file = tmpfile();
    REQUIRE(file);
    note_errno("missing", !open_domain(fileno(file), 0));
    struct ibv_xrcd *first = open_domain(fileno(file), O_CREAT | O_EXCL);
    note_errno("exclusive", !open_domain(fileno(file), O_CREAT | O_EXCL));
    struct ibv_xrcd *second = open_domain(fileno(file), 0);
    REQUIRE(first && second && !ibv_close_xrcd(first) && !ibv_close_xrcd(second));
    note_errno("after-last-close", !open_domain(fileno(file), 0));
    fclose(file);
}

static void xrc_reference_counts(void)
{
    connect_xrc();
    uint32_t number = b.qp->qp_num;
    note_errno("other-domain", !open_receiver(open_domain(-1, O_CREAT), number));
    struct ibv_qp *second = open_receiver(domain, number);
    REQUIRE(second && !ibv_destroy_qp(b.qp));
    note_xrc_request(IBV_WR_RDMA_WRITE);
    REQUIRE(!ibv_destroy_qp(second));
    note_errno("after-last-destroy", !open_receiver(domain, number));
    note_xrc_request(IBV_WR_RDMA_WRITE);
    note_code("domain-with-srq", ibv_close_xrcd(domain));
}

static void xrc_srq_of_another_domain(void)
{
    connect_xrc();
    create_xrc_srq(pd, open_domain(-1, O_CREAT));
    note_xrc_request(IBV_WR_RDMA_WRITE);
    note_state(&b);
    note_async_event();
}

static void xrc_keys_follow_the_srq(void)
{
    connect_xrc();
    create_xrc_srq(ibv_alloc_pd(context), domain);
    note_xrc_request(IBV_WR_RDMA_WRITE);
}

const struct test_case xrc_cases[] = {
    CASE(xrc_requests, XRC),
    CASE(xrc_domain_files, XRC),
    CASE(xrc_reference_counts, XRC),
    CASE(xrc_srq_of_another_domain, XRC),
    CASE(xrc_keys_follow_the_srq, XRC),
    {0},
};
