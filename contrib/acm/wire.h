/* The messages that ibacm providers swap over UD. The layout is that of the stock provider.
 *
 *     0  base version, class, class version, method     16  destination type and length
 *     4  status (2), control (2)                        18  source type and length
 *     8  transaction ID (8)                             20  number of groups, 3 spare
 *    24  destination (64)      88  source (64)         152  MGIDs (16 each), to byte 256
 *
 * A reply has no addresses and one group. There is no negative reply.
 */
#ifndef ACM_WIRE_H
#define ACM_WIRE_H

#include "contrib/acm/address.h"

#define WIRE_SIZE        256
#define WIRE_QKEY        0x80010000
#define WIRE_MAX_GROUPS  6
#define PKEY_FULL_MEMBER 0x8000

struct wire_message {
    bool is_reply;
    uint64_t tid;
    struct address destination;
    struct address source;
    unsigned group_count;
    union ibv_gid groups[WIRE_MAX_GROUPS]; /* least preferred first */
};

/* Who sent a message, as its completion and GRH tell. */
struct wire_sender {
    union ibv_gid gid;
    uint16_t lid;
    uint32_t qpn;
};

void wire_encode(const struct wire_message *message, uint8_t packet[WIRE_SIZE]);

/* Returns NULL, or why the packet is not a message. */
const char *wire_decode(struct wire_message *message, const void *packet, size_t size);

/* The group for a partition, rate and MTU. Full and limited members share it. */
union ibv_gid wire_mgid(uint16_t pkey, enum ibv_rate rate, enum ibv_mtu mtu);

#endif
