/*
 * Packets, big-endian:
 *
 *    0  magic (2)   version (1)   type (1)   largest packet accepted (2)   payload length (2)
 *    8  the receiver's token (8)
 *   16  the sender's token (8)
 *   24  stream (8)
 *   32  DATA:  sequence (4)   oldest unacknowledged (4)   stamp (4)   remaining (8)   payload
 *       ACK:   next expected (4)   stamp echoed (4)   held (8)
 *       RESET: reason (4)
 *
 * A stream runs one way. Its number is greater than that of every earlier stream of its sender, and
 * its low half is the first sequence number. ACK and RESET quote the stream that they answer.
 */
#ifndef RDGRAM_WIRE_H
#define RDGRAM_WIRE_H

#include <stddef.h>
#include <stdint.h>

#define RDGRAM_MAGIC            0x7664
#define RDGRAM_VERSION          1
#define RDGRAM_DATA_HEADER_SIZE 52

enum rdgram_packet_type {
    RDGRAM_DATA = 1,
    RDGRAM_ACK = 2,
    RDGRAM_RESET = 3
};

enum rdgram_reset_reason {
    RDGRAM_RESET_NONE = 0,
    RDGRAM_RESET_UNKNOWN_STREAM = 1,
    RDGRAM_RESET_TOO_LARGE = 2
};

struct rdgram_data {
    uint32_t sequence;
    uint32_t oldest;
    uint32_t stamp;
    uint64_t remaining; /* bytes from this payload's start to its message's end */
    uint16_t length;
    const uint8_t *payload;
};

struct rdgram_ack {
    uint32_t next;
    uint32_t echo;
    uint64_t held; /* bit i: packet next + i has arrived and waits */
};

struct rdgram_packet {
    enum rdgram_packet_type type;
    uint16_t size_limit;
    uint64_t to;
    uint64_t from;
    uint64_t stream;
    union {
        struct rdgram_data data;
        struct rdgram_ack ack;
        enum rdgram_reset_reason reason;
    };
};

enum rdgram_verdict {
    RDGRAM_PACKET_GOOD,
    RDGRAM_PACKET_SHORT,
    RDGRAM_PACKET_FOREIGN,
    RDGRAM_PACKET_INVALID
};

/* Writes all but the payload, at most RDGRAM_DATA_HEADER_SIZE bytes, and returns how many. */
size_t rdgram_encode_header(const struct rdgram_packet *packet, void *buffer);

/* Checks all that needs no state. The payload points into "bytes". */
enum rdgram_verdict rdgram_decode(const void *bytes, size_t length, uint64_t own_token,
                                  struct rdgram_packet *packet);

#endif
