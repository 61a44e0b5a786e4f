/* The transport header of RPC-over-RDMA version 1 (RFC 8166), in 32-bit big-endian words:
 *
 *     xid  version  credits  procedure
 *     Read list    { 1  position  SEGMENT }...  0
 *     Write list   { 1  count  SEGMENT... }...  0
 *     Reply chunk  0, or  1  count  SEGMENT...            SEGMENT: handle  length  offset (2 words)
 *
 * An RDMA_MSG goes on with the RPC message. An RDMA_ERROR has an error code in place of the lists.
 */
#ifndef RPCRDMA_WIRE_H
#define RPCRDMA_WIRE_H

#include "opal/mca/common/kit/codec.h"

#define WIRE_VERSION      1
#define WIRE_MIN_HEADER   28
#define WIRE_MAX_SEGMENTS 256 /* in one header */
#define WIRE_MAX_CHUNKS   16  /* in one list */

enum wire_procedure {
    WIRE_MSG = 0,
    WIRE_NOMSG = 1,
    WIRE_MSGP = 2,
    WIRE_DONE = 3,
    WIRE_ERROR = 4
};

enum wire_error {
    WIRE_ERR_VERS = 1,
    WIRE_ERR_CHUNK = 2
};

/* Between peers that agreed on the extension (see greeting.h), ERR_CHUNK may be followed by a note:
 * the size of a reply that the server is holding until the call is repeated with that much room, or
 * word that the service sent no reply, which returns the call's credit. A client that wants
 * only that word asks for zero credits. */
#define WIRE_NOTE_NO_REPLY UINT32_MAX

struct wire_segment {
    uint32_t handle;
    uint32_t length;
    uint64_t offset;
};

/* A run of the header's segments. */
struct wire_chunk {
    uint32_t position; /* Read chunks only */
    uint16_t first;
    uint16_t count;
};

struct wire_header {
    uint32_t xid;
    uint32_t version;
    uint32_t credits;
    uint32_t procedure;

    uint32_t error;
    uint32_t note; /* 0 if there is none */

    unsigned read_count;
    unsigned write_count;
    unsigned segment_count;
    bool has_reply;
    struct wire_chunk reads[WIRE_MAX_CHUNKS];
    struct wire_chunk writes[WIRE_MAX_CHUNKS];
    struct wire_chunk reply;
    struct wire_segment segments[WIRE_MAX_SEGMENTS];
};

enum wire_verdict {
    WIRE_OK,
    WIRE_DISCARD,     /* too short to trust its XID, or RDMA_DONE */
    WIRE_BAD_VERSION, /* a server answers ERR_VERS */
    WIRE_BAD_HEADER   /* a server answers ERR_CHUNK */
};

/* Starts a header with empty lists. */
void wire_start(struct wire_header *header, uint32_t xid, uint32_t credits,
                enum wire_procedure procedure);

void wire_copy(struct wire_header *to, const struct wire_header *from);

/* Leaves `reader` at the RPC message. */
enum wire_verdict wire_decode(struct kit_reader *reader, struct wire_header *header);

void wire_encode(struct kit_writer *writer, const struct wire_header *header);
size_t wire_encoded_size(const struct wire_header *header);

/* Describes one stretch of memory as a new chunk, in segments of at most `segment_size` bytes.
 * False if the header has no room for them. */
bool wire_add_chunk(struct wire_header *header, struct wire_chunk *chunk, struct wire_segment whole,
                    uint32_t segment_size);

uint64_t wire_chunk_length(const struct wire_header *header, const struct wire_chunk *chunk);

/* A length with its XDR padding. */
static inline uint64_t wire_padded(uint64_t length)
{
    return (length + 3) & ~(uint64_t) 3;
}

/* The start of every RPC message (RFC 5531). */
enum wire_direction {
    WIRE_CALL = 0,
    WIRE_REPLY = 1,
    WIRE_NEITHER
};

static inline enum wire_direction wire_peek_rpc(const void *message, size_t length, uint32_t *xid)
{
    struct kit_reader reader = kit_reader_on(message, length);
    *xid = kit_get_u32(&reader);
    uint32_t direction = kit_get_u32(&reader);
    return reader.overflow || direction > WIRE_REPLY ? WIRE_NEITHER
                                                     : (enum wire_direction) direction;
}

#endif
