#include "opal/mca/btl/openib/btl_openib_completion.h"

#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_receive.h"
#include "opal/mca/btl/openib/btl_openib_ring.h"
#include "opal/mca/btl/openib/btl_openib_transfer.h"

static void probe_answered(struct openib_link *link)
{
    link->probes--;
    uint16_t credit = le16toh(link->cell->sink->credit);
    if (le32toh(link->cell->sink->link_id) == link->remote.id) {
        openib_link_learn_credit(link, credit);
    } else {
        openib_link_end_by_peer(link);
    }
}

static inline void confirm(struct openib_op *op)
{
    op->link->in_flight--;
    if (OPAL_LIKELY(op->kind == OPENIB_OP_MESSAGE)) {
        openib_op_finish(op);
        return;
    }
    op->link->messages_aside--;
    if (op->kind < OPENIB_OP_HELLO) {
        openib_transfer_confirmed(op);
        return;
    }
    if (op->kind == OPENIB_OP_PROBE) {
        probe_answered(op->link);
    }
    openib_op_release(op);
}

/* A completion confirms the oldest signalled op, and every op before it. */
static void sends_completed(struct openib_qp *qp)
{
    int count = 0;
    bool last = false;
    for (struct kit_list *node; !last && (node = kit_list_pop_front(&qp->posted)); count++) {
        struct openib_op *op = kit_container_of(node, struct openib_op, node);
        last = op->flags & OPENIB_OP_SIGNALLED;
        confirm(op);
    }
    qp->room += count;
    qp->device->send_room += count;
    qp->completed = true;
}

/* Another link would not help a put, get or atomic that the target's adapter refuses. */
static void check_for_refused_access(const struct openib_qp *qp)
{
    kit_list_for_each (node, &qp->posted) {
        const struct openib_op *op = kit_container_of(node, struct openib_op, node);
        if (op->kind == OPENIB_OP_PROBE ||
            (op->kind == OPENIB_OP_MESSAGE && op->link->ring_address)) {
            return; /* the peer may just have freed the link */
        }
        if (op->kind != OPENIB_OP_MESSAGE && op->kind != OPENIB_OP_HELLO) {
            openib_fail("access refused", OPENIB_FACTS(openib_peer_text(op->link->peer)));
            return;
        }
    }
}

static void send_failed(struct openib_qp *qp, enum ibv_wc_status status)
{
    if (status == IBV_WC_REM_ACCESS_ERR) {
        check_for_refused_access(qp);
    }
    char cause[OPENIB_CAUSE_MAX];
    snprintf(cause, sizeof(cause), "a work request failed: %s", ibv_wc_status_str(status));
    openib_qp_failed(qp, status == IBV_WC_WR_FLUSH_ERR, cause);
}

static inline void received(struct openib_buffer *buffer, const struct ibv_wc *completion)
{
    struct openib_link *link =
        completion->status == IBV_WC_SUCCESS && completion->byte_len >= sizeof(*buffer->header)
            ? openib_link_find(le32toh(buffer->header->route) >> 8)
            : NULL;
    if (OPAL_UNLIKELY(!link || link->rq != buffer->rq)) {
        if (completion->status != IBV_WC_SUCCESS) {
            buffer->rq->qp = NULL; /* a broken QP would flush whatever we posted */
        }
        openib_rq_discard(buffer);
        return;
    }
    if (OPAL_UNLIKELY(link->ring != NULL)) {
        openib_ring_poll(link->ring); /* what was written before this send is in place by now */
    }
    buffer->length = completion->byte_len - (uint32_t) sizeof(*buffer->header);
    openib_receive_on(link, buffer);
}

void openib_handle_completions(const struct ibv_wc *completions, int count)
{
    for (const struct ibv_wc *completion = completions; completion < completions + count;
         completion++) {
        void *owner = (void *) (uintptr_t) (completion->wr_id & ~OPENIB_SEND_MARK);
        if (!(completion->wr_id & OPENIB_SEND_MARK)) {
            received(owner, completion);
        } else if (OPAL_LIKELY(completion->status == IBV_WC_SUCCESS)) {
            sends_completed(owner);
        } else {
            send_failed(owner, completion->status);
        }
    }
}

void openib_drain_device(struct openib_device *device)
{
    /* Bounded, because a busy peer can refill the queue as fast as we empty it. */
    int left = device->entries_reserved;
    while (openib_poll_device(device) == OPENIB_POLL_BATCH && left > 0) {
        left -= OPENIB_POLL_BATCH;
    }
}

void openib_drain(void)
{
    for (unsigned i = 0; i < openib.device_count; i++) {
        openib_drain_device(openib.devices[i]);
    }
    openib_rings_poll();
}
