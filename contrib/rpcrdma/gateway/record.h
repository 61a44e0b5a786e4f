/* Reassembles RPC records from a TCP stream (RFC 5531, section 11), straight into buffers that can
 * then be the source of an RDMA Write. */
#ifndef RPCRDMA_RECORD_H
#define RPCRDMA_RECORD_H

#include "contrib/rpcrdma/transport/buffer.h"

#define RECORD_LAST_FRAGMENT 0x80000000U

struct record_reader {
    struct pool *pool;
    size_t limit;
    /* Takes over the record. One that is over the limit is cut to what identifies it. */
    void (*deliver)(struct record_reader *reader, struct buffer *record, bool too_long);

    uint8_t marker[4];
    unsigned marker_length;
    size_t fragment_left;
    bool last_fragment;
    bool too_long;
    struct buffer *record;
};

/* False if memory has run out. */
bool record_feed(struct record_reader *reader, const uint8_t *bytes, size_t length);

/* How much of the stream may be read directly to `*place`; call record_filled afterwards. */
size_t record_room(const struct record_reader *reader, uint8_t **place);
void record_filled(struct record_reader *reader, size_t length);

void record_reader_clear(struct record_reader *reader);

#endif
