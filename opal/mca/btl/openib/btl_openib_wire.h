/*
 * What travels on a link. Its version is agreed in the handshake, so the header spends no bytes on
 * one. The structures that the data path touches are little-endian, and the rest is big-endian.
 *
 *     0     1           4         6         8
 *     | tag | link id   | sequence| credit  | payload ...
 */
#ifndef BTL_OPENIB_WIRE_H
#define BTL_OPENIB_WIRE_H

#include "opal/mca/common/kit/codec.h"
#include "opal/mca/common/kit/random.h"

#define OPENIB_LINK_ID_MASK 0xffffffU

struct openib_header {
    uint32_t route;    /* the receiver's link id << 8 | tag */
    uint16_t sequence; /* in the stream, which outlives its links */
    uint16_t credit;   /* the count of messages that the receiver may reach on this link */
};

/* Open MPI's own tags start at 0x20. */
enum openib_tag {
    OPENIB_TAG_HELLO = 1, /* the active side's openib_link_info; not part of a stream */
    OPENIB_TAG_CARD,
    OPENIB_TAG_ATOMIC,
    OPENIB_TAG_ATOMIC_RESULT,
    OPENIB_TAG_RING,
    OPENIB_TAG_GOODBYE,
    OPENIB_TAG_BATCH = 0x1f, /* this and later tags go up to Open MPI */
};

/* No control message is longer. */
#define OPENIB_CONTROL_MAX 56

/* A sender reads this by RDMA to learn of new credits, and that the path works. */
struct openib_status {
    uint32_t link_id; /* 0 once the receiver has closed the link */
    uint16_t credit;
    uint16_t unused;
};

/* A batch is a row of records, each followed by its payload and padded to 8 bytes. */
struct openib_record {
    uint32_t length;
    uint8_t tag;
    uint8_t unused[3];
};

static inline size_t openib_record_space(size_t length)
{
    return sizeof(struct openib_record) + ((length + 7) & ~(size_t) 7);
}

/* Steps over one record and returns its payload. NULL if it overruns the batch. */
static inline const uint8_t *openib_batch_next(struct kit_reader *batch, uint8_t *tag,
                                               size_t *length)
{
    struct openib_record record;
    kit_get_bytes(batch, &record, sizeof(record));
    *tag = record.tag;
    *length = le32toh(record.length);
    return kit_get_view(batch, openib_record_space(*length) - sizeof(record));
}

/* In a polled ring, a message follows its seal. The check covers the message and its number on the
 * link, so a slot that is stale or only partly written is never taken. */
struct openib_seal {
    uint64_t check;
    uint32_t number; /* the low bits, to poll on */
    uint32_t length;
};

static inline uint64_t openib_seal_check(uint64_t number, const uint8_t *message, size_t length)
{
    uint64_t check = kit_mix_u64(number) ^ length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        if (length - at >= 8) {
            memcpy(&word, message + at, 8);
        } else {
            memcpy(&word, message + at, length - at);
        }
        check = kit_mix_u64(check ^ le64toh(word));
    }
    return check;
}

#endif
