/* The progress function: the only place that calls up into Open MPI, always outside the gate. */
#include "opal/mca/btl/openib/btl_openib.h"

#include <sched.h>

#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_receive.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"
#include "opal/mca/btl/openib/btl_openib_ring.h"

/* Outside the gate. Counts the messages; 0 means that the buffer was malformed. */
static inline unsigned deliver(const struct openib_buffer *buffer)
{
    openib_peer_t *peer = buffer->link->peer;
    uint8_t tag = openib_buffer_tag(buffer);
    if (OPAL_LIKELY(tag != OPENIB_TAG_BATCH)) {
        return openib_compat_deliver(&openib_module, peer, tag, buffer->header + 1, buffer->length);
    }
    unsigned count = 0;
    struct kit_reader batch = kit_reader_on(buffer->header + 1, buffer->length);
    for (; kit_reader_left(&batch) > 0; count++) {
        size_t length;
        const uint8_t *payload = openib_batch_next(&batch, &tag, &length);
        if (!payload || !openib_compat_deliver(&openib_module, peer, tag, payload, length)) {
            return 0;
        }
    }
    return count;
}

static inline int deliver_inbox(void)
{
    int events = 0;
    for (struct kit_list *node; (node = kit_list_pop_front(&openib.inbox)); events++) {
        struct openib_buffer *buffer = kit_container_of(node, struct openib_buffer, node);
        openib_leave();
        unsigned count = deliver(buffer);
        openib_enter();
        if (OPAL_UNLIKELY(count == 0)) {
            openib_receive_malformed(buffer->link->peer);
        }
        buffer->link->port->counters.received += count;
        openib_receive_consumed(buffer);
    }
    return events;
}

/* Outside the gate. True if the op is still ours to release. */
static bool call_back(struct openib_op *op)
{
    if (op->kind != OPENIB_OP_MESSAGE) {
        const struct openib_transfer *transfer = &op->transfer;
        if (transfer->callback) {
            transfer->callback(&openib_module, op->peer, transfer->local, transfer->local_handle,
                               transfer->context, transfer->data, OPAL_SUCCESS);
        }
        return true;
    }
    bool ours = op->descriptor.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    if (op->descriptor.des_cbfunc) {
        op->descriptor.des_cbfunc(&openib_module, op->peer, &op->descriptor, OPAL_SUCCESS);
    }
    return ours;
}

static int call_back_done(void)
{
    int events = 0;
    for (struct kit_list *node; (node = kit_list_pop_front(&openib.done)); events++) {
        struct openib_op *op = kit_container_of(node, struct openib_op, node);
        openib_leave();
        bool ours = call_back(op);
        openib_enter();
        if (ours) {
            openib_op_release(op);
        }
    }
    return events;
}

/* A bound rank shares its core with the service thread, and polling would hold each step of a
 * handshake up until the scheduler's next tick. */
static inline void leave_idle(void)
{
    if (OPAL_UNLIKELY(openib.chain_waits)) {
        openib_rqs_repost_chains();
    }
    bool awaits_service = openib.service_awake || openib.handshakes > 0;
    openib_leave();
    if (OPAL_UNLIKELY(awaits_service)) {
        sched_yield();
    }
}

int openib_progress(void)
{
    if (!atomic_load_explicit(&openib.polling, memory_order_relaxed) ||
        !openib_gate_try_enter(&openib.gate)) {
        return 0;
    }
    atomic_store_explicit(&openib.progress_calls, openib_progress_calls() + 1,
                          memory_order_relaxed);

    int events = 0;
    for (unsigned i = 0; i < openib.device_count; i++) {
        events += openib_poll_device(openib.devices[i]);
    }
    if (OPAL_UNLIKELY(!kit_list_empty(&openib.rings))) {
        openib_rings_poll();
    }
    if (OPAL_UNLIKELY(!kit_list_empty(&openib.waiting))) {
        openib_backlog_pump_all();
    }
    events += deliver_inbox();
    if (!kit_list_empty(&openib.done)) {
        events += call_back_done();
    }

    if (OPAL_UNLIKELY(openib.needs_application)) {
        openib.needs_application = false;
        openib_leave();
        openib_registrations_evict_if_requested();
        openib_problems_show();
    } else if (events == 0) {
        leave_idle();
    } else {
        openib_leave();
    }
    return events;
}
