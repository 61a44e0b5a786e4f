#include "opal/mca/btl/openib/btl_openib_control.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_atomic.h"
#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_ring.h"

#define CARD_CHUNK_MAX 512

static unsigned control_lane(void)
{
    return openib_layout_lane(&openib.layout, OPENIB_CONTROL_MAX);
}

bool openib_control_send(openib_peer_t *peer, uint8_t tag, const void *bytes, size_t size)
{
    struct openib_op *op = openib_op_on_heap(OPENIB_OP_MESSAGE, size);
    if (!op) {
        openib_fail_resources("allocating a message: out of memory");
        return false;
    }
    memcpy(openib_op_payload(op), bytes, size);
    op->tag = tag;
    op->lane = (uint8_t) control_lane();
    op->messages = 0;
    /* Whoever waits for a result or a ring is polling. */
    op->flags = tag == OPENIB_TAG_ATOMIC_RESULT || tag == OPENIB_TAG_RING ? 0 : OPENIB_OP_SOLICIT;
    openib_backlog_add(peer, op);
    return true;
}

/* Each chunk is the number of bytes still to come after it, then its own. */
bool openib_control_introduce(openib_peer_t *peer)
{
    uint8_t bytes[CARD_CHUNK_MAX];
    size_t room = MIN(sizeof(bytes), openib.layout.lanes[control_lane()].size) - sizeof(uint16_t);
    for (size_t offset = 0; !peer->has_our_card && offset < openib.card_size; offset += room) {
        size_t length = MIN(room, openib.card_size - offset);
        struct kit_writer chunk = kit_writer_on(bytes, sizeof(bytes));
        kit_put_u16(&chunk, (uint16_t) (openib.card_size - offset - length));
        kit_put_bytes(&chunk, openib.card_bytes + offset, length);
        if (!openib_control_send(peer, OPENIB_TAG_CARD, bytes, chunk.used)) {
            return false;
        }
    }
    peer->has_our_card = true;
    return true;
}

static bool take_card_chunk(openib_peer_t *peer, struct kit_reader *chunk)
{
    size_t to_come = kit_get_u16(chunk);
    size_t length = kit_reader_left(chunk);
    if (peer->card) {
        return true;
    }
    if (length == 0 || peer->card_size + length > OPENIB_CARD_MAX) {
        return false;
    }
    uint8_t *bytes = realloc(peer->card_bytes, peer->card_size + length);
    if (!bytes) {
        openib_fail_resources("allocating a peer: out of memory");
        return true;
    }
    kit_get_bytes(chunk, bytes + peer->card_size, length);
    peer->card_bytes = bytes;
    peer->card_size += length;
    if (to_come == 0) {
        openib_peer_read_card(peer);
    }
    return true;
}

/* The peer closes the links once it knows that this has arrived. */
static bool take_goodbye(openib_peer_t *peer)
{
    peer->gone = true;
    openib_backlog_drop_messages(peer);
    return true;
}

bool openib_control_handle(openib_peer_t *peer, uint8_t tag, struct kit_reader *message)
{
    switch (tag) {
    case OPENIB_TAG_CARD:
        return take_card_chunk(peer, message);
    case OPENIB_TAG_ATOMIC:
        return openib_atomic_serve(peer, message);
    case OPENIB_TAG_ATOMIC_RESULT:
        return openib_atomic_answered(peer, message);
    case OPENIB_TAG_RING:
        return openib_ring_take_offer(peer, message);
    case OPENIB_TAG_GOODBYE:
        return take_goodbye(peer);
    default:
        return false;
    }
}
