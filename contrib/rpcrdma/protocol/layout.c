#include "contrib/rpcrdma/protocol/layout.h"

#include <sys/param.h>

/* Walks through a chunk's memory, listing a move for each piece of a segment that it passes. */
struct cursor {
    const struct wire_segment *segment;
    uint32_t used;
};

static struct cursor cursor_on(const struct wire_header *header, const struct wire_chunk *chunk)
{
    return (struct cursor){.segment = &header->segments[chunk->first]};
}

/* The chunk must have `length` bytes left. Returns the end of the list. */
static struct move *cursor_advance(struct cursor *cursor, uint32_t local, uint32_t length,
                                   struct move *move)
{
    while (length > 0) {
        const struct wire_segment *segment = cursor->segment;
        uint32_t piece = MIN(length, segment->length - cursor->used);
        if (piece == 0) {
            *cursor = (struct cursor){.segment = segment + 1};
            continue;
        }
        *move++ = (struct move){local, {segment->handle, piece, segment->offset + cursor->used}};
        cursor->used += piece;
        local += piece;
        length -= piece;
    }
    return move;
}

/* A call is a base, which is either inline or the chunk at position zero, with the other chunks
 * spliced in. Positions count bytes of the finished call. */
uint64_t layout_call_length(const struct wire_header *call, size_t inline_length)
{
    bool base_is_chunk = call->read_count > 0 && call->reads[0].position == 0;
    if (base_is_chunk != (call->procedure == WIRE_NOMSG)) {
        return 0;
    }
    uint64_t base_left = base_is_chunk ? wire_chunk_length(call, &call->reads[0]) : inline_length;
    uint64_t end = 0;
    for (unsigned i = base_is_chunk; i < call->read_count; i++) {
        uint32_t position = call->reads[i].position;
        if (position == 0 || position < end || position - end > base_left) {
            return 0;
        }
        base_left -= position - end;
        end = position + wire_padded(wire_chunk_length(call, &call->reads[i]));
    }
    return end + base_left;
}

unsigned layout_call(const struct wire_header *call, const uint8_t *inline_bytes,
                     size_t inline_length, uint8_t *message, struct move *moves)
{
    bool base_is_chunk = call->procedure == WIRE_NOMSG;
    struct cursor base = {.segment = call->segments}; /* the Read list comes first */
    uint32_t length = layout_call_length(call, inline_length);
    struct move *move = moves;
    uint32_t end = 0;
    for (unsigned i = base_is_chunk;; i++) {
        uint32_t next = i < call->read_count ? call->reads[i].position : length;
        if (base_is_chunk) {
            move = cursor_advance(&base, end, next - end, move);
        } else {
            memcpy(message + end, inline_bytes, next - end);
            inline_bytes += next - end;
        }
        if (i == call->read_count) {
            return move - moves;
        }
        struct cursor chunk = cursor_on(call, &call->reads[i]);
        uint32_t size = wire_chunk_length(call, &call->reads[i]);
        move = cursor_advance(&chunk, next, size, move);
        end = next + wire_padded(size);
        memset(message + next + size, 0, end - next - size);
    }
}

/* A returned segment's length says how much was written to it. */
static void record_written(struct wire_header *header, const struct wire_chunk *chunk,
                           uint32_t length)
{
    for (unsigned i = 0; i < chunk->count; i++) {
        struct wire_segment *segment = &header->segments[chunk->first + i];
        segment->length = MIN(segment->length, length);
        length -= segment->length;
    }
}

/* What is left of a reply once the placed items and their padding are cut out. */
struct remainder {
    struct item parts[WIRE_MAX_CHUNKS + 1];
    unsigned count;
    uint32_t length;
};

static void keep(struct remainder *rest, uint32_t from, uint32_t to)
{
    rest->parts[rest->count++] = (struct item){from, to - from};
    rest->length += to - from;
}

/* The nth item goes to the nth Write chunk, unless that has no segments: the client then wants it
 * inline. Returns the end of the list, or NULL if an item is larger than its chunk. */
static struct move *place_items(struct wire_header *header, const struct reply *reply,
                                struct remainder *rest, struct move *move)
{
    uint32_t kept = 0;
    for (unsigned i = 0; i < header->write_count; i++) {
        const struct wire_chunk *chunk = &header->writes[i];
        if (i >= reply->item_count || chunk->count == 0) {
            record_written(header, chunk, 0);
            continue;
        }
        const struct item *item = &reply->items[i];
        if (item->length > wire_chunk_length(header, chunk)) {
            return NULL;
        }
        struct cursor cursor = cursor_on(header, chunk);
        move = cursor_advance(&cursor, item->offset, item->length, move);
        record_written(header, chunk, item->length);
        keep(rest, kept, item->offset);
        kept = item->offset + wire_padded(item->length);
    }
    keep(rest, kept, reply->length);
    return move;
}

bool layout_reply(struct wire_header *header, const struct reply *reply, struct kit_writer *send,
                  struct move *moves, struct reply_layout *layout)
{
    *layout = (struct reply_layout){0};
    struct remainder rest = {0};
    struct move *move = place_items(header, reply, &rest, moves);
    if (!move) {
        return false;
    }
    header->read_count = 0;
    bool fits_inline = wire_encoded_size(header) + rest.length <= send->size;
    header->procedure = fits_inline ? WIRE_MSG : WIRE_NOMSG;
    if (!fits_inline) {
        if (!header->has_reply || rest.length > wire_chunk_length(header, &header->reply)) {
            layout->room_needed = rest.length;
            return false;
        }
        struct cursor cursor = cursor_on(header, &header->reply);
        for (unsigned i = 0; i < rest.count; i++) {
            move = cursor_advance(&cursor, rest.parts[i].offset, rest.parts[i].length, move);
        }
    }
    if (header->has_reply) {
        record_written(header, &header->reply, fits_inline ? 0 : rest.length);
    }
    wire_encode(send, header);
    for (unsigned i = 0; fits_inline && i < rest.count; i++) {
        kit_put_bytes(send, reply->message + rest.parts[i].offset, rest.parts[i].length);
    }
    layout->move_count = move - moves;
    return !send->overflow;
}
