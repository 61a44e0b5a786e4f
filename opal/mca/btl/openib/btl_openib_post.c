#include "opal/mca/btl/openib/btl_openib_post.h"

#include "opal/mca/common/kit/error.h"

void openib_post_failed(struct openib_qp *qp, int status)
{
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "ibv_post_send: %s", strerror(-kit_status_error(status)));
    openib_qp_break(qp, cause);
}

void openib_post_probe(struct openib_link *link)
{
    /* Whoever needs a probe that cannot go now asks again, the watchdog last of all. */
    if (link->state != OPENIB_LINK_READY || link->qp->room == 0 ||
        link->qp->device->send_room == 0) {
        return;
    }
    struct openib_op *op = openib_op_on_heap(OPENIB_OP_PROBE, 0);
    if (!op) {
        return;
    }
    op->flags = OPENIB_OP_URGENT;
    link->probes++;
    link->messages_aside++;

    struct ibv_sge sge = {(uintptr_t) link->cell->sink, sizeof(struct openib_status),
                          link->cell->sink_key};
    struct ibv_send_wr request = openib_request_for(link, IBV_WR_RDMA_READ, &sge);
    request.wr.rdma.remote_addr = link->remote.status_address;
    request.wr.rdma.rkey = link->remote.status_key;
    openib_post(link, op, &request);
}

void openib_post_hello(struct openib_link *link, const struct openib_link *about)
{
    struct openib_op *op =
        openib_link_has_room(link) ? openib_op_registered(OPENIB_CONTROL_MAX) : NULL;
    if (!op) {
        openib_link_end(link, "no send buffer was free");
        return;
    }
    struct openib_link_info info = openib_link_describe(about);
    if (about != link) {
        info.credit = 0; /* the header has the count, which is past what a new link may be given */
    }
    struct kit_writer writer = kit_writer_on(openib_op_payload(op), op->length);
    openib_link_info_put(&writer, &info);
    op->length = (uint32_t) writer.used;
    op->kind = OPENIB_OP_HELLO;
    op->tag = OPENIB_TAG_HELLO;
    op->flags |= OPENIB_OP_SOLICIT;
    op->header->sequence = 0;
    link->messages_aside++;
    openib_post_numbered(link, op);
}

void openib_post_to_ring(struct openib_link *link, struct openib_op *op)
{
    uint32_t length = (uint32_t) sizeof(*op->header) + op->length;
    struct openib_seal *seal = (struct openib_seal *) op->header - 1;
    *seal = (struct openib_seal){
        .check = htole64(openib_seal_check(link->sent, (const uint8_t *) op->header, length)),
        .number = htole32((uint32_t) link->sent),
        .length = htole32(length),
    };
    struct ibv_sge sge = {(uintptr_t) seal, (uint32_t) sizeof(*seal) + length,
                          op->keys->local_keys[link->qp->device->index]};
    struct ibv_send_wr request = openib_request_for(link, IBV_WR_RDMA_WRITE, &sge);
    request.send_flags = sge.length <= link->qp->max_inline ? IBV_SEND_INLINE : 0;
    request.wr.rdma.remote_addr =
        link->ring_address + link->sent % OPENIB_RING_SLOTS * OPENIB_RING_SLOT_SIZE;
    request.wr.rdma.rkey = link->ring_key;
    link->port->counters.ring++;
    openib_post(link, op, &request);
}
