/* Where the bytes of a call come from and where those of its reply go, given the call's chunks.
 * This is all the arithmetic of a server; nothing here touches a device. */
#ifndef RPCRDMA_LAYOUT_H
#define RPCRDMA_LAYOUT_H

#include "contrib/rpcrdma/protocol/wire.h"

/* One RDMA Read or Write, between `remote` and the RPC message at offset `local`. */
struct move {
    uint32_t local;
    struct wire_segment remote;
};

/* A chunk cuts at most one segment of another in two. */
static inline unsigned layout_max_moves(const struct wire_header *call)
{
    return call->segment_count + call->read_count + call->write_count;
}

/* The length of the whole RPC call, or 0 if the Read list makes no sense. */
uint64_t layout_call_length(const struct wire_header *call, size_t inline_length);

/* Copies the inline bytes to their places in `message`, pads the chunks, and lists the reads that
 * will fill the rest. The length must have been found good, and below 4 GiB. Returns their count.
 */
unsigned layout_call(const struct wire_header *call, const uint8_t *inline_bytes,
                     size_t inline_length, uint8_t *message, struct move *moves);

/* The bytes of an opaque that may be placed directly, without its length word or its padding. */
struct item {
    uint32_t offset;
    uint32_t length;
};

/* Items ascend, and lie within the message with their padding. */
struct reply {
    const uint8_t *message;
    uint32_t length;
    unsigned item_count;
    struct item items[WIRE_MAX_CHUNKS];
};

struct reply_layout {
    unsigned move_count;
    uint32_t room_needed; /* after a failure: the Reply chunk that would have done, or 0 */
};

/* Turns a call's header into its reply's, lists the writes, and builds the Send that follows them
 * in `send`, whose size is the inline threshold. False if the reply does not fit what was offered.
 */
bool layout_reply(struct wire_header *header, const struct reply *reply, struct kit_writer *send,
                  struct move *moves, struct reply_layout *layout);

#endif
