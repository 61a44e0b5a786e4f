#include "opal/mca/btl/openib/btl_openib_qp.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/common/hca/qp.h"
#include "opal/mca/common/kit/error.h"

enum {
    RC_DEPTH = 64,
    XRC_DEPTH = 256,
    VENDOR_MELLANOX = 0x02c9,
    SIGNAL_INTERVAL = 16,
    DEFAULT_INLINE = 92, /* with its control segment, two cache lines on common adapters */
};

struct kit_list openib_qps = KIT_LIST_INITIALIZER(openib_qps);

unsigned openib_qp_count(void)
{
    unsigned count = 0;
    kit_list_for_each (node, &openib_qps) {
        count++;
    }
    return count;
}

void openib_qp_share(struct openib_link *link, struct openib_qp *qp)
{
    link->qp = qp;
    link->cpc.qp = qp->verbs;
    link->request.wr_id = (uintptr_t) qp | OPENIB_SEND_MARK;
    kit_list_push_back(&qp->links, &link->qp_node);
}

static struct openib_qp *allocate(struct openib_port *port)
{
    struct openib_qp *qp = calloc(1, sizeof(*qp));
    if (qp) {
        qp->port = port;
        qp->device = port->device;
        qp->psn = (uint32_t) kit_random_u64() & HCA_PSN_MASK;
        kit_list_init(&qp->posted);
        kit_list_init(&qp->links);
        kit_list_push_back(&openib_qps, &qp->node);
    }
    return qp;
}

/* Since rdma-core 40, mlx5's ibv_destroy_qp frees a doorbell that an opened QP never had, and
 * writes out of bounds. Such a handle is left for the kernel to drop when the device is closed. */
static bool must_be_abandoned(const struct openib_qp *qp)
{
    return qp->opened && qp->device->hca->attr.vendor_id == VENDOR_MELLANOX;
}

static void destroy(struct openib_qp *qp)
{
    if (qp->verbs && !must_be_abandoned(qp)) {
        /* Some providers purge a QP's completions with it, and others leave them. */
        bool completes = qp->verbs->qp_type != IBV_QPT_XRC_RECV;
        if (completes) {
            openib_drain_device(qp->device);
        }
        ibv_destroy_qp(qp->verbs);
        if (completes) {
            openib_drain_device(qp->device);
        }
    }
    qp->device->send_room += qp->flushing;
    kit_list_remove(&qp->node);
    free(qp);
}

static struct ibv_qp_init_attr_ex attributes_for(struct openib_qp *qp, enum ibv_qp_type type,
                                                 const struct openib_rq *rq)
{
    struct openib_device *device = qp->device;
    struct ibv_qp_init_attr_ex init = {.qp_context = qp, .qp_type = type};
    if (type == IBV_QPT_XRC_RECV) {
        init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
        init.xrcd = device->xrcd;
        return init;
    }
    init.send_cq = device->cq;
    init.cap.max_send_wr =
        (uint32_t) MIN(type == IBV_QPT_RC ? RC_DEPTH : XRC_DEPTH, device->hca->attr.max_qp_wr);
    init.cap.max_send_sge = 1;
    init.cap.max_inline_data =
        (uint32_t) (openib_params.max_inline_data < 0 ? DEFAULT_INLINE
                                                      : openib_params.max_inline_data);
    if (type == IBV_QPT_RC) {
        init.recv_cq = device->cq;
        init.srq = rq->srq;
        init.cap.max_recv_wr = rq->shared ? 0 : rq->capacity;
        init.cap.max_recv_sge = rq->shared ? 0 : 1;
    }
    return init;
}

static unsigned remote_access(enum ibv_qp_type type)
{
    if (type == IBV_QPT_XRC_SEND) {
        return 0;
    }
    return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
           (openib.card.device_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

int openib_qp_create(struct openib_link *link, enum ibv_qp_type type)
{
    struct openib_qp *qp = allocate(link->port);
    if (!qp) {
        return -ENOMEM;
    }
    struct ibv_qp_init_attr_ex init = attributes_for(qp, type, link->rq);
    qp->room = (int) init.cap.max_send_wr;
    qp->signal_interval = MIN(SIGNAL_INTERVAL, init.cap.max_send_wr / 4);

    int error = hca_qp_create(qp->device->hca, &init, &qp->verbs);
    if (!error) {
        struct hca_path path = {.access_flags = remote_access(type)};
        error = hca_qp_to_init(qp->verbs, &qp->port->hca, &path);
    }
    if (error) {
        destroy(qp);
        return error;
    }
    qp->max_inline = openib_params.max_inline_data == 0 ? 0 : init.cap.max_inline_data;
    openib_qp_share(link, qp);
    return 0;
}

int openib_qp_open(struct openib_link *link, uint32_t number)
{
    struct openib_qp *qp = allocate(link->port);
    if (!qp) {
        return -ENOMEM;
    }
    struct ibv_qp_open_attr attr = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_CONTEXT |
                     IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = qp->device->xrcd,
        .qp_context = qp,
        .qp_type = IBV_QPT_XRC_RECV,
    };
    errno = 0;
    qp->opened = true;
    qp->verbs = ibv_open_qp(qp->device->hca->context, &attr);
    if (!qp->verbs) {
        int error = kit_last_error();
        destroy(qp);
        return error;
    }
    openib_qp_share(link, qp);
    return 0;
}

void openib_qp_describe(const struct openib_qp *qp, struct openib_qp_info *info)
{
    *info = (struct openib_qp_info){
        .address = hca_port_address(&qp->port->hca),
        .number = qp->verbs->qp_num,
        .psn = qp->psn,
        .initiator_depth = qp->port->cpc.initiator_depth,
        .responder_resources = qp->port->cpc.responder_resources,
    };
}

int openib_qp_connect(struct openib_qp *qp, const struct openib_qp_info *peer)
{
    const mca_cpc_port_t *settings = &qp->port->cpc;
    struct hca_path path = {
        .remote = peer->address,
        .remote_qpn = peer->number,
        .remote_psn = peer->psn,
        .service_level = settings->service_level,
        .responder_resources = MIN(settings->responder_resources, peer->initiator_depth),
        .min_rnr_timer = settings->min_rnr_timer,
        .local_psn = qp->psn,
        .initiator_depth = MIN(settings->initiator_depth, peer->responder_resources),
        .timeout = settings->timeout,
        .retry_count = settings->retry_count,
        .rnr_retry = settings->rnr_retry,
    };
    int error = hca_qp_to_rtr(qp->verbs, &qp->port->hca, &path);
    if (error || qp->verbs->qp_type == IBV_QPT_XRC_RECV) {
        return error;
    }
    return hca_qp_to_rts(qp->verbs, &qp->port->hca, &path);
}

void openib_qp_break(struct openib_qp *qp, const char *cause)
{
    qp->broken = true;
    kit_list_for_each (node, &qp->links) {
        openib_link_end(kit_container_of(node, struct openib_link, qp_node), cause);
    }
}

void openib_qp_failed(struct openib_qp *qp, bool only_flushed, const char *cause)
{
    /* On iWARP an orderly close looks like this too, and shows before the CPC hears of it. */
    if (only_flushed && qp->device->iwarp && !qp->broken) {
        openib_link_end_by_peer(kit_container_of(qp->links.next, struct openib_link, qp_node));
    }
    openib_qp_break(qp, cause);
}

void openib_qp_shut_if_unused(struct openib_qp *qp)
{
    kit_list_for_each (node, &qp->links) {
        if (kit_container_of(node, struct openib_link, qp_node)->state != OPENIB_LINK_CLOSED) {
            return;
        }
    }
    /* An XRC receive QP is not ours to stop: other ranks may be using it. */
    if (qp->shut || qp->verbs->qp_type == IBV_QPT_XRC_RECV) {
        return;
    }
    if (hca_qp_to_error(qp->verbs) != 0) {
        hca_qp_to_reset(qp->verbs);
    }
    qp->broken = true;
    openib_drain_device(qp->device);
    qp->shut = true;
    qp->port->counters.qps -= qp->counted;

    /* Newest first, each to the front of its backlog, which restores their order. */
    while (!kit_list_empty(&qp->posted)) {
        struct openib_op *op = kit_container_of(qp->posted.prev, struct openib_op, node);
        kit_list_remove(&op->node);
        qp->flushing++;
        openib_backlog_take_back(op);
    }
}

void openib_qp_leave(struct openib_link *link)
{
    struct openib_qp *qp = link->qp;
    if (!qp) {
        return;
    }
    kit_list_remove(&link->qp_node);
    link->qp = NULL;
    link->cpc.qp = NULL;
    openib_qp_shut_if_unused(qp);
    if (kit_list_empty(&qp->links)) {
        destroy(qp);
    }
}
