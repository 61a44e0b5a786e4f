/* The QPs, SRQs and CQs that librdmacm creates for its caller, and whole endpoints. */
#include <rdma/rdma_verbs.h>

#include "contrib/fabric/rdmacm/id.h"

#define RESOLVE_TIMEOUT_MS 2000

static bool create_cq(struct rdma_cm_id *id, uint32_t size, struct ibv_comp_channel **channel,
                      struct ibv_cq **cq)
{
    if (size == 0 || *cq) {
        return true;
    }
    *channel = ibv_create_comp_channel(id->verbs);
    *cq = *channel ? ibv_create_cq(id->verbs, (int) size, id, *channel, 0) : NULL;
    return *cq != NULL;
}

static void destroy_cq(struct ibv_comp_channel **channel, struct ibv_cq **cq)
{
    if (*cq) {
        ibv_destroy_cq(*cq);
    }
    if (*channel) {
        ibv_destroy_comp_channel(*channel);
    }
    *cq = NULL;
    *channel = NULL;
}

EXPORT void rdma_destroy_qp(struct rdma_cm_id *id)
{
    int saved = errno;
    if (id->qp) {
        ibv_destroy_qp(id->qp);
        id->qp = NULL;
    }
    destroy_cq(&id->send_cq_channel, &id->send_cq);
    destroy_cq(&id->recv_cq_channel, &id->recv_cq);
    errno = saved;
}

static int prepare_qp(struct soft_id *id)
{
    int last = cm_is_datagram(id->model) ? IBV_QPS_RTS : IBV_QPS_INIT;
    int error = 0;
    for (int state = IBV_QPS_INIT; state <= last && !error; state++) {
        error = id_move_qp(id, state);
    }
    return error;
}

EXPORT int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
    struct ibv_qp_init_attr_ex *init = qp_init_attr;
    if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd) {
        init->comp_mask |= IBV_QP_INIT_ATTR_PD;
        init->pd = id->pd;
    }
    bool valid = !id->qp && id->verbs && init->pd->context == id->verbs;
    int error = valid ? fault_for("rdma_create_qp") : EINVAL;
    if (error) {
        return minus_one_with(error);
    }
    if (create_cq(id, init->send_cq ? 0 : init->cap.max_send_wr, &id->send_cq_channel,
                  &id->send_cq) &&
        create_cq(id, init->recv_cq ? 0 : init->cap.max_recv_wr, &id->recv_cq_channel,
                  &id->recv_cq)) {
        init->send_cq = init->send_cq ? init->send_cq : id->send_cq;
        init->recv_cq = init->recv_cq ? init->recv_cq : id->recv_cq;
        init->srq = init->srq ? init->srq : id->srq;
        id->qp = ibv_create_qp_ex(id->verbs, init);
    }
    if (!id->qp || minus_one_with(prepare_qp(soft_id(id))) != 0) {
        rdma_destroy_qp(id);
        return -1;
    }
    id->pd = init->pd;
    return 0;
}

EXPORT int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
                          struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex init = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
    const size_t shared = offsetof(struct ibv_qp_init_attr_ex, comp_mask);
    memcpy(&init, qp_init_attr, shared);
    int result = rdma_create_qp_ex(id, &init);
    memcpy(qp_init_attr, &init, shared);
    return result;
}

EXPORT int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    if (!id->verbs || id->srq) {
        return minus_one_with(EINVAL);
    }
    if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd) {
        attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
        attr->pd = id->pd;
    }
    if (!(id->srq = ibv_create_srq_ex(id->verbs, attr))) {
        return -1;
    }
    id->pd = attr->pd;
    return 0;
}

EXPORT int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct ibv_srq_init_attr_ex init = {.srq_context = attr->srq_context,
                                        .attr = attr->attr,
                                        .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                        .pd = pd};
    int result = rdma_create_srq_ex(id, &init);
    attr->attr = init.attr;
    return result;
}

EXPORT void rdma_destroy_srq(struct rdma_cm_id *id)
{
    if (id->srq) {
        ibv_destroy_srq(id->srq);
        id->srq = NULL;
    }
}

EXPORT void rdma_destroy_ep(struct rdma_cm_id *id)
{
    int saved = errno;
    rdma_destroy_qp(id);
    rdma_destroy_srq(id);
    rdma_destroy_id(id);
    errno = saved;
}

static int set_up_listener(struct rdma_cm_id *id, struct rdma_addrinfo *address, struct ibv_pd *pd,
                           const struct ibv_qp_init_attr *init)
{
    if (rdma_bind_addr(id, address->ai_src_addr) != 0) {
        return -1;
    }
    id->pd = pd ? pd : id->pd;
    if (init) {
        if (!(soft_id(id)->request_qp = malloc(sizeof(*init)))) {
            return -1;
        }
        *soft_id(id)->request_qp = *init;
    }
    return 0;
}

static int set_up_caller(struct rdma_cm_id *id, struct rdma_addrinfo *address, struct ibv_pd *pd,
                         struct ibv_qp_init_attr *init)
{
    if (rdma_resolve_addr(id, address->ai_src_addr, address->ai_dst_addr, RESOLVE_TIMEOUT_MS) ||
        rdma_resolve_route(id, RESOLVE_TIMEOUT_MS)) {
        return -1;
    }
    return init ? rdma_create_qp(id, pd, init) : 0;
}

EXPORT int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                          struct ibv_qp_init_attr *qp_init_attr)
{
    struct rdma_cm_id *created;
    if (rdma_create_id(NULL, &created, NULL, res->ai_port_space) != 0) {
        return -1;
    }
    if (qp_init_attr) {
        qp_init_attr->qp_type = res->ai_qp_type;
    }
    if (res->ai_flags & RAI_PASSIVE ? set_up_listener(created, res, pd, qp_init_attr)
                                    : set_up_caller(created, res, pd, qp_init_attr)) {
        rdma_destroy_ep(created);
        return -1;
    }
    *id = created;
    return 0;
}

EXPORT int rdma_get_request(struct rdma_cm_id *listen, struct rdma_cm_id **id)
{
    struct soft_id *listener = soft_id(listen);
    if (id_complete(listener, listener->synchronous ? 0 : EINVAL) != 0) {
        return -1;
    }
    struct rdma_cm_event *event = listen->event;
    if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
        return minus_one_with(EINVAL);
    }
    if (listener->request_qp) {
        struct ibv_qp_init_attr init = *listener->request_qp;
        if (rdma_create_qp(event->id, listen->pd, &init) != 0) {
            return -1;
        }
    }
    listen->event = NULL;
    event->id->event = event;
    *id = event->id;
    return 0;
}
