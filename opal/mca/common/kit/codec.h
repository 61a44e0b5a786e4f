/* Big-endian cursors over a buffer. A cursor that runs off the end sets `overflow`, which stays
 * set: later writes are dropped and later reads give zeros, so one check at the end is enough. */
#ifndef KIT_CODEC_H
#define KIT_CODEC_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct kit_writer {
    uint8_t *data;
    size_t size;
    size_t used;
    bool overflow;
};

struct kit_reader {
    const uint8_t *data;
    size_t size;
    size_t used;
    bool overflow;
};

static inline struct kit_writer kit_writer_on(void *data, size_t size)
{
    return (struct kit_writer){.data = data, .size = size};
}

static inline struct kit_reader kit_reader_on(const void *data, size_t size)
{
    return (struct kit_reader){.data = data, .size = size};
}

static inline size_t kit_reader_left(const struct kit_reader *reader)
{
    return reader->overflow ? 0 : reader->size - reader->used;
}

/* Claims the next bytes for the caller to fill. NULL on overflow. */
static inline uint8_t *kit_put_space(struct kit_writer *writer, size_t length)
{
    if (writer->overflow || length > writer->size - writer->used) {
        writer->overflow = true;
        return NULL;
    }
    writer->used += length;
    return writer->data + (writer->used - length);
}

/* Steps over the next bytes and returns where they lie. NULL on overflow. */
static inline const uint8_t *kit_get_view(struct kit_reader *reader, size_t length)
{
    if (reader->overflow || length > reader->size - reader->used) {
        reader->overflow = true;
        return NULL;
    }
    reader->used += length;
    return reader->data + (reader->used - length);
}

static inline void kit_put_bytes(struct kit_writer *writer, const void *bytes, size_t length)
{
    uint8_t *to = length ? kit_put_space(writer, length) : NULL;
    if (to) {
        memcpy(to, bytes, length);
    }
}

static inline void kit_get_bytes(struct kit_reader *reader, void *bytes, size_t length)
{
    if (length == 0) {
        return;
    }
    const uint8_t *from = kit_get_view(reader, length);
    if (from) {
        memcpy(bytes, from, length);
    } else {
        memset(bytes, 0, length);
    }
}

static inline void kit_put_u8(struct kit_writer *writer, uint8_t value)
{
    kit_put_bytes(writer, &value, sizeof(value));
}

static inline uint8_t kit_get_u8(struct kit_reader *reader)
{
    uint8_t value;
    kit_get_bytes(reader, &value, sizeof(value));
    return value;
}

static inline void kit_put_u16(struct kit_writer *writer, uint16_t value)
{
    value = htobe16(value);
    kit_put_bytes(writer, &value, sizeof(value));
}

static inline uint16_t kit_get_u16(struct kit_reader *reader)
{
    uint16_t value;
    kit_get_bytes(reader, &value, sizeof(value));
    return be16toh(value);
}

static inline void kit_put_u32(struct kit_writer *writer, uint32_t value)
{
    value = htobe32(value);
    kit_put_bytes(writer, &value, sizeof(value));
}

static inline uint32_t kit_get_u32(struct kit_reader *reader)
{
    uint32_t value;
    kit_get_bytes(reader, &value, sizeof(value));
    return be32toh(value);
}

static inline void kit_put_u64(struct kit_writer *writer, uint64_t value)
{
    value = htobe64(value);
    kit_put_bytes(writer, &value, sizeof(value));
}

static inline uint64_t kit_get_u64(struct kit_reader *reader)
{
    uint64_t value;
    kit_get_bytes(reader, &value, sizeof(value));
    return be64toh(value);
}

#endif
