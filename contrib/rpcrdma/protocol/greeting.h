/* The private data of a connection request, and of its acceptance or refusal:
 *
 *     0xf6ab0e18  version 1  flags  send size  receive size     RFC 8797; sizes are KiB less one
 *     "VRBN"      version 1  refusal  0  0                      ours; other peers ignore it
 *
 * Sending the second block offers the reply-size extension, which wire.h describes. */
#ifndef RPCRDMA_GREETING_H
#define RPCRDMA_GREETING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GREETING_MAX_SIZE   16
#define GREETING_MIN_INLINE 1024U
#define GREETING_MAX_INLINE (256 * 1024U)

enum greeting_refusal {
    GREETING_WELCOME,
    GREETING_NOT_ALLOWED,
    GREETING_FULL,
    GREETING_NO_RESOURCES
};

struct greeting {
    uint32_t send_size;
    uint32_t receive_size;
    bool remote_invalidation;
    bool extension;
    uint8_t refusal;
};

size_t greeting_encode(const struct greeting *greeting, uint8_t data[GREETING_MAX_SIZE]);

/* Never fails: a peer that says nothing we understand gets the defaults of RFC 8166. */
struct greeting greeting_decode(const void *data, size_t size);

/* What holds on the connection, seen from our end. */
struct greeting greeting_agree(const struct greeting *ours, const struct greeting *theirs);

#endif
