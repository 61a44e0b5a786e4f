#include "opal/mca/common/verbena/engine/peer/control.h"

#include <sys/param.h>

#include "opal/mca/common/verbena/engine/base/diag.h"
#include "opal/mca/common/verbena/engine/cm/dial.h"
#include "opal/mca/common/verbena/engine/peer/backlog.h"

static bool enqueue(struct verbena_peer *peer, uint8_t tag, const void *bytes, size_t size,
                    bool urgent)
{
    struct op *op = op_on_heap(OP_CONTROL, size);
    if (!op) {
        diag_fail_to_allocate(&peer->engine->context, "a message");
        return false;
    }
    memcpy(op_payload(op), bytes, size);
    op->tag = tag;
    op->lane = peer->engine->control_lane;
    op->flags = urgent ? OP_SOLICIT : 0;
    backlog_add(peer, op, NULL);
    return true;
}

bool control_send(struct verbena_peer *peer, uint8_t tag, const void *bytes, size_t size,
                  bool urgent)
{
    control_introduce(peer);
    return enqueue(peer, tag, bytes, size, urgent);
}

/* Each chunk is the number of bytes still to come after it, then its own. */
void control_introduce(struct verbena_peer *peer)
{
    const struct verbena_engine *engine = peer->engine;
    const struct cm *cm = &engine->cm;
    if (LIKELY(peer->has_our_modex)) {
        return;
    }
    peer->has_our_modex = true;
    uint8_t bytes[WIRE_SHORT_SIZE];
    size_t room =
        MIN(sizeof(bytes), engine->context.config.layout.lanes[engine->control_lane].size) -
        sizeof(uint16_t);
    for (size_t offset = 0; offset < cm->modex_size; offset += room) {
        size_t length = MIN(room, cm->modex_size - offset);
        struct kit_writer chunk = kit_writer_on(bytes, sizeof(bytes));
        kit_put_u16(&chunk, (uint16_t) (cm->modex_size - offset - length));
        kit_put_bytes(&chunk, cm->modex_bytes + offset, length);
        enqueue(peer, TAG_MODEX, bytes, chunk.used, false);
    }
}

bool control_take_modex(struct verbena_peer *peer, struct kit_reader *chunk)
{
    size_t to_come = kit_get_u16(chunk);
    size_t length = kit_reader_left(chunk);
    if (peer->remote.has_modex) {
        return true;
    }
    if (!remote_append_modex(&peer->remote, kit_get_view(chunk, length), length)) {
        return false;
    }
    if (to_come == 0) {
        remote_read_modex(&peer->remote);
        dial_reconsider(&peer->remote); /* a message may have overtaken this, and want an answer */
        peer_mark_waiting(peer);
    }
    return true;
}
