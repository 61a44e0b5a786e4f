#include "contrib/rpcrdma/protocol/greeting.h"

#include <sys/param.h>

#include "opal/mca/common/kit/codec.h"

#define STANDARD_MAGIC      0xf6ab0e18U
#define EXTENSION_MAGIC     0x5652424eU
#define BLOCK_VERSION       1
#define BLOCK_SIZE          8
#define REMOTE_INVALIDATION 0x01

size_t greeting_encode(const struct greeting *greeting, uint8_t data[GREETING_MAX_SIZE])
{
    struct kit_writer writer = kit_writer_on(data, GREETING_MAX_SIZE);
    kit_put_u32(&writer, STANDARD_MAGIC);
    kit_put_u8(&writer, BLOCK_VERSION);
    kit_put_u8(&writer, greeting->remote_invalidation ? REMOTE_INVALIDATION : 0);
    kit_put_u8(&writer, greeting->send_size / 1024 - 1);
    kit_put_u8(&writer, greeting->receive_size / 1024 - 1);
    if (greeting->extension) {
        kit_put_u32(&writer, EXTENSION_MAGIC);
        kit_put_u8(&writer, BLOCK_VERSION);
        kit_put_u8(&writer, greeting->refusal);
        kit_put_u16(&writer, 0);
    }
    return writer.used;
}

/* A block may lie anywhere, since other layers put their own data first. Returns its body. */
static const uint8_t *find_block(const uint8_t *data, size_t size, uint32_t magic)
{
    for (size_t at = 0; at + BLOCK_SIZE <= size; at++) {
        struct kit_reader reader = kit_reader_on(data + at, BLOCK_SIZE);
        if (kit_get_u32(&reader) == magic && kit_get_u8(&reader) == BLOCK_VERSION) {
            return data + at + reader.used;
        }
    }
    return NULL;
}

struct greeting greeting_decode(const void *data, size_t size)
{
    struct greeting greeting = {.send_size = GREETING_MIN_INLINE,
                                .receive_size = GREETING_MIN_INLINE};
    const uint8_t *body = find_block(data, size, STANDARD_MAGIC);
    if (body) {
        greeting.remote_invalidation = body[0] & REMOTE_INVALIDATION;
        greeting.send_size = (body[1] + 1U) * 1024;
        greeting.receive_size = (body[2] + 1U) * 1024;
    }
    body = find_block(data, size, EXTENSION_MAGIC);
    if (body) {
        greeting.extension = true;
        greeting.refusal = body[0];
    }
    return greeting;
}

struct greeting greeting_agree(const struct greeting *ours, const struct greeting *theirs)
{
    return (struct greeting){
        .send_size = MIN(ours->send_size, theirs->receive_size),
        .receive_size = MIN(ours->receive_size, theirs->send_size),
        .remote_invalidation = ours->remote_invalidation && theirs->remote_invalidation,
        .extension = ours->extension && theirs->extension,
    };
}
