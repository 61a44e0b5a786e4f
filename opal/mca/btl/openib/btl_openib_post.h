/* Putting work requests on a link. openib_post alone signals and accounts. */
#ifndef BTL_OPENIB_POST_H
#define BTL_OPENIB_POST_H

#include "opal/mca/btl/openib/btl_openib_link.h"
#include "opal/mca/btl/openib/btl_openib_op.h"

/* Send queue entries that only probes may take. */
#define OPENIB_PROBE_ROOM 2

/* One link's share of an XRC send QP. */
#define OPENIB_LINK_DEPTH 64

#define OPENIB_RING_PAYLOAD                                                                        \
    (OPENIB_RING_SLOT_SIZE - sizeof(struct openib_seal) - sizeof(struct openib_header))

/* Reads the peer's status. The answer brings credits, confirms everything posted before it, and
 * shows that the path works, all without the peer's processor. */
void openib_post_probe(struct openib_link *link);

/* Tells the peer of `about`, for which this link's messages will carry credit from now on. */
void openib_post_hello(struct openib_link *link, const struct openib_link *about);
void openib_post_to_ring(struct openib_link *link, struct openib_op *op);
void openib_post_failed(struct openib_qp *qp, int status);

static inline bool openib_link_has_room(const struct openib_link *link)
{
    const struct openib_qp *qp = link->qp;
    return qp->room > OPENIB_PROBE_ROOM && link->in_flight < OPENIB_LINK_DEPTH &&
           qp->device->send_room > qp->device->send_floor;
}

/* A request for anything but a send, lacking only its remote address. */
static inline struct ibv_send_wr openib_request_for(const struct openib_link *link,
                                                    enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
    struct ibv_send_wr request = link->request;
    request.sg_list = sge;
    request.opcode = opcode;
    request.send_flags = 0;
    return request;
}

/* The op stays on the QP until a completion confirms it, or until the QP is shut. */
static inline void openib_post(struct openib_link *link, struct openib_op *op,
                               struct ibv_send_wr *request)
{
    struct openib_qp *qp = link->qp;
    struct openib_device *device = qp->device;
    op->link = link;
    kit_list_push_back(&qp->posted, &op->node);
    link->in_flight++;
    qp->room--;
    device->send_room--;

    bool confirm = ++qp->unsignalled >= qp->signal_interval || (op->flags & OPENIB_OP_URGENT) ||
                   device->send_room < device->send_scarce;
    /* On iWARP only a read's completion tells that the peer has the data. */
    bool by_probe = confirm && device->iwarp && request->opcode != IBV_WR_RDMA_READ;
    if (confirm && !by_probe) {
        request->send_flags |= IBV_SEND_SIGNALED;
        op->flags |= OPENIB_OP_SIGNALLED;
        qp->unsignalled = 0;
    }

    struct ibv_send_wr *refused;
    int status = ibv_post_send(qp->verbs, request, &refused);
    if (OPAL_UNLIKELY(status != 0)) {
        openib_post_failed(qp, status);
    } else if (OPAL_UNLIKELY(by_probe)) {
        openib_post_probe(link);
    }
}

/* The link is ready, and has room and a credit. The op is registered and has its number. */
static inline void openib_post_numbered(struct openib_link *link, struct openib_op *op)
{
    op->header->route = htole32(link->remote_route | op->tag);
    op->header->credit = htole16(link->granted);
    if (OPAL_UNLIKELY(link->ring_address) && op->length <= OPENIB_RING_PAYLOAD &&
        !(op->flags & OPENIB_OP_SOLICIT)) {
        openib_post_to_ring(link, op);
    } else {
        link->sge.addr = (uintptr_t) op->header;
        link->sge.length = (uint32_t) sizeof(*op->header) + op->length;
        link->sge.lkey = op->keys->local_keys[link->qp->device->index];
        link->request.send_flags =
            (link->sge.length <= link->qp->max_inline ? IBV_SEND_INLINE : 0) |
            (op->flags & OPENIB_OP_SOLICIT ? IBV_SEND_SOLICITED : 0);
        openib_post(link, op, &link->request);
    }
    link->sent++;
    if (OPAL_UNLIKELY(link->one_way) && openib_link_credits(link) == link->low_water &&
        link->low_water > 1 && link->probes == 0) {
        openib_post_probe(link);
    }
}

/* As above, for a message's first journey. */
static inline void openib_post_message(struct openib_link *link, struct openib_op *op)
{
    op->header->sequence = htole16(link->stream->next_sequence++);
    op->flags |= OPENIB_OP_SEQUENCED;
    link->port->counters.sent += op->messages;
    openib_post_numbered(link, op);
}

#endif
