#include "opal/mca/btl/openib/btl_openib_backlog.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_route.h"
#include "opal/mca/btl/openib/btl_openib_service.h"
#include "opal/mca/btl/openib/btl_openib_transfer.h"
#include "opal/mca/btl/openib/btl_openib_trouble.h"

#define LONGEST_PROBE_GAP (20 * OPENIB_MS)

static void mark_waiting(openib_peer_t *peer)
{
    if (kit_list_empty(&peer->waiting_node)) {
        kit_list_push_back(&openib.waiting, &peer->waiting_node);
    }
}

void openib_backlog_add(openib_peer_t *peer, struct openib_op *op)
{
    if (op->kind == OPENIB_OP_MESSAGE) {
        peer->batch = NULL;
        kit_list_push_back(&peer->backlog, &op->node);
    } else {
        kit_list_push_back(&peer->transfers, &op->node);
    }
    mark_waiting(peer);
}

void openib_backlog_take_back(struct openib_op *op)
{
    struct openib_link *link = op->link;
    openib_peer_t *peer = link->peer;
    link->in_flight--;
    link->messages_aside -= op->kind != OPENIB_OP_MESSAGE;
    op->flags &= (uint8_t) ~OPENIB_OP_SIGNALLED;

    switch ((enum openib_op_kind) op->kind) {
    case OPENIB_OP_MESSAGE:
        if (peer->gone) {
            openib_op_finish(op);
            return;
        }
        kit_list_push_front(&peer->backlog, &op->node); /* the receiver drops it if it has it */
        break;
    case OPENIB_OP_PUT:
    case OPENIB_OP_GET:
        kit_list_push_front(&peer->transfers, &op->node); /* harmless to do twice */
        break;
    case OPENIB_OP_FETCH_ADD:
    case OPENIB_OP_COMPARE_SWAP:
        openib_trouble_fail(peer, "atomic in doubt");
        openib_op_release(op);
        return;
    case OPENIB_OP_HELLO:
    case OPENIB_OP_PROBE:
        openib_op_release(op);
        return;
    }
    mark_waiting(peer);
}

void openib_backlog_drop_messages(openib_peer_t *peer)
{
    peer->batch = NULL;
    for (struct kit_list *node; (node = kit_list_pop_front(&peer->backlog));) {
        openib_op_finish(kit_container_of(node, struct openib_op, node));
    }
}

struct openib_op *openib_batch_create(unsigned lane, size_t first_length)
{
    size_t capacity = openib_batch_capacity(lane);
    struct openib_op *batch =
        2 * openib_record_space(first_length) <= capacity ? openib_op_registered(capacity) : NULL;
    if (batch) {
        batch->tag = OPENIB_TAG_BATCH;
        batch->lane = (uint8_t) lane;
        batch->length = 0;
        batch->messages = 0;
    }
    return batch;
}

/* The receiver sends no credit messages, so a starved sender asks: ever less often, which adds at
 * most a quarter to its wait. */
static void ask_for_credit(struct openib_link *link)
{
    link->one_way = true;
    if (link->probes > 0) {
        return;
    }
    uint64_t now = kit_now_ns();
    if (link->starved_since == 0) {
        link->starved_since = now;
    } else if (now < link->next_probe_at) {
        return;
    }
    link->next_probe_at = now + MIN((now - link->starved_since) / 4, LONGEST_PROBE_GAP);
    openib_post_probe(link);
}

static bool may_join_batch(const openib_peer_t *peer, const struct kit_list *node, unsigned lane)
{
    const struct openib_op *op = kit_container_of(node, struct openib_op, node);
    return node != &peer->backlog && !op->pool && op->lane == lane && op->tag > OPENIB_TAG_BATCH &&
           op->length <= OPENIB_BATCHED_MAX;
}

/* Moves the first messages of the backlog into one batch, if at least two will go. */
static struct openib_op *gather(openib_peer_t *peer, const struct openib_op *first)
{
    unsigned lane = first->lane;
    if (!openib_params.use_message_coalescing || !may_join_batch(peer, &first->node, lane) ||
        !may_join_batch(peer, first->node.next, lane)) {
        return NULL;
    }
    struct openib_op *batch = openib_batch_create(lane, first->length);
    kit_list_for_each_safe (node, &peer->backlog) {
        struct openib_op *op = kit_container_of(node, struct openib_op, node);
        uint8_t *place = batch && may_join_batch(peer, node, lane)
                             ? openib_batch_append(batch, op->tag, op->length)
                             : NULL;
        if (!place) {
            break;
        }
        memcpy(place, openib_op_payload(op), op->length);
        kit_list_remove(node);
        openib_op_finish(op);
    }
    return batch;
}

/* Takes the first message out of the backlog in a form that can be posted, or returns NULL. */
static struct openib_op *take_first(openib_peer_t *peer, struct openib_op *first)
{
    if (first->pool) {
        kit_list_remove(&first->node);
        return first;
    }
    struct openib_op *op = gather(peer, first);
    if (op) {
        return op;
    }
    op = openib_op_registered(first->length);
    if (op) {
        memcpy(openib_op_payload(op), openib_op_payload(first), first->length);
        op->messages = first->messages;
        op->flags |= first->flags & OPENIB_OP_SOLICIT;
        op->tag = first->tag;
        op->lane = first->lane;
        kit_list_remove(&first->node);
        openib_op_finish(first);
    }
    return op;
}

static bool post_first_message(openib_peer_t *peer)
{
    struct openib_op *op = openib_op_first(&peer->backlog);
    struct openib_link *link = op ? openib_route_messages(peer, op->lane) : NULL;
    if (!link) {
        return false;
    }
    if (openib_link_credits(link) == 0) {
        ask_for_credit(link);
        return false;
    }
    link->starved_since = 0;
    op = openib_link_has_room(link) ? take_first(peer, op) : NULL;
    if (!op) {
        return false;
    }
    if (op->flags & OPENIB_OP_SEQUENCED) {
        openib_post_numbered(link, op);
        return true;
    }
    link->port->counters.coalesced += op->tag == OPENIB_TAG_BATCH ? op->messages : 0;
    link->port->counters.atomics += op->tag == OPENIB_TAG_ATOMIC;
    openib_post_message(link, op);
    return true;
}

void openib_backlog_pump(openib_peer_t *peer)
{
    peer->batch = NULL;
    /* In turns, so that neither kind takes all the room. */
    for (bool posted = true; posted;) {
        posted = post_first_message(peer);
        posted |= !kit_list_empty(&peer->transfers) && openib_transfer_post_first(peer);
    }
    if (kit_list_empty(&peer->backlog) && kit_list_empty(&peer->transfers)) {
        kit_list_remove(&peer->waiting_node);
    } else {
        openib_service_watch(OPENIB_WATCH_BACKLOG);
    }
}

void openib_backlog_pump_all(void)
{
    kit_list_for_each_safe (node, &openib.waiting) {
        openib_backlog_pump(kit_container_of(node, openib_peer_t, waiting_node));
    }
    /* Another peer goes first next time, in case they compete for a QP or for buffers. */
    struct kit_list *first = kit_list_pop_front(&openib.waiting);
    if (first) {
        kit_list_push_back(&openib.waiting, first);
    }
}
