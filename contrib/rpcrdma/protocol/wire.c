#include "contrib/rpcrdma/protocol/wire.h"

#define WORD         4
#define SEGMENT_SIZE 16

void wire_start(struct wire_header *header, uint32_t xid, uint32_t credits,
                enum wire_procedure procedure)
{
    memset(header, 0, offsetof(struct wire_header, reads));
    header->xid = xid;
    header->version = WIRE_VERSION;
    header->credits = credits;
    header->procedure = procedure;
}

void wire_copy(struct wire_header *to, const struct wire_header *from)
{
    memcpy(to, from,
           offsetof(struct wire_header, segments) + from->segment_count * sizeof(*from->segments));
}

/* An XDR boolean that is neither 0 nor 1 spoils the message as running off its end does. */
static bool item_follows(struct kit_reader *reader)
{
    uint32_t flag = kit_get_u32(reader);
    reader->overflow |= flag > 1;
    return flag == 1;
}

static bool decode_segment(struct kit_reader *reader, struct wire_header *header)
{
    if (header->segment_count == WIRE_MAX_SEGMENTS) {
        return false;
    }
    struct wire_segment *segment = &header->segments[header->segment_count++];
    segment->handle = kit_get_u32(reader);
    segment->length = kit_get_u32(reader);
    segment->offset = kit_get_u64(reader);
    return !reader->overflow && segment->offset <= UINT64_MAX - segment->length;
}

/* Neighbouring entries with one position make up a chunk. */
static bool decode_read_list(struct kit_reader *reader, struct wire_header *header)
{
    struct wire_chunk *chunk = NULL;
    while (item_follows(reader)) {
        uint32_t position = kit_get_u32(reader);
        if (!chunk || position != chunk->position) {
            if (header->read_count == WIRE_MAX_CHUNKS || position % WORD != 0) {
                return false;
            }
            chunk = &header->reads[header->read_count++];
            *chunk = (struct wire_chunk){.position = position, .first = header->segment_count};
        }
        if (!decode_segment(reader, header)) {
            return false;
        }
        chunk->count++;
    }
    return true;
}

static bool decode_chunk(struct kit_reader *reader, struct wire_header *header,
                         struct wire_chunk *chunk)
{
    *chunk = (struct wire_chunk){.first = header->segment_count};
    for (uint32_t count = kit_get_u32(reader); chunk->count < count; chunk->count++) {
        if (!decode_segment(reader, header)) {
            return false;
        }
    }
    return true;
}

static bool decode_lists(struct kit_reader *reader, struct wire_header *header)
{
    if (!decode_read_list(reader, header)) {
        return false;
    }
    while (item_follows(reader)) {
        if (header->write_count == WIRE_MAX_CHUNKS ||
            !decode_chunk(reader, header, &header->writes[header->write_count++])) {
            return false;
        }
    }
    header->has_reply = item_follows(reader);
    return (!header->has_reply || decode_chunk(reader, header, &header->reply)) &&
           !reader->overflow;
}

static enum wire_verdict decode_error(struct kit_reader *reader, struct wire_header *header)
{
    header->error = kit_get_u32(reader);
    if (header->error == WIRE_ERR_CHUNK && kit_reader_left(reader) >= WORD) {
        header->note = kit_get_u32(reader);
    }
    return reader->overflow ? WIRE_DISCARD : WIRE_OK;
}

enum wire_verdict wire_decode(struct kit_reader *reader, struct wire_header *header)
{
    size_t size = kit_reader_left(reader);
    wire_start(header, kit_get_u32(reader), 0, WIRE_MSG);
    header->version = kit_get_u32(reader);
    header->credits = kit_get_u32(reader);
    header->procedure = kit_get_u32(reader);

    /* An error has this form in every version, and may be shorter than any other header. */
    if (header->procedure == WIRE_ERROR) {
        return decode_error(reader, header);
    }
    if (size < WIRE_MIN_HEADER) {
        return WIRE_DISCARD;
    }
    if (header->version != WIRE_VERSION) {
        return WIRE_BAD_VERSION;
    }
    if (header->procedure == WIRE_DONE) {
        return WIRE_DISCARD;
    }
    if (header->procedure != WIRE_MSG && header->procedure != WIRE_NOMSG) {
        return WIRE_BAD_HEADER;
    }
    return decode_lists(reader, header) ? WIRE_OK : WIRE_BAD_HEADER;
}

static void encode_segment(struct kit_writer *writer, const struct wire_segment *segment)
{
    kit_put_u32(writer, segment->handle);
    kit_put_u32(writer, segment->length);
    kit_put_u64(writer, segment->offset);
}

static void encode_chunk(struct kit_writer *writer, const struct wire_header *header,
                         const struct wire_chunk *chunk)
{
    kit_put_u32(writer, 1);
    kit_put_u32(writer, chunk->count);
    for (unsigned i = 0; i < chunk->count; i++) {
        encode_segment(writer, &header->segments[chunk->first + i]);
    }
}

static void encode_error(struct kit_writer *writer, const struct wire_header *header)
{
    kit_put_u32(writer, header->error);
    if (header->error == WIRE_ERR_VERS) {
        kit_put_u32(writer, WIRE_VERSION); /* the lowest and the highest that we speak */
        kit_put_u32(writer, WIRE_VERSION);
    } else if (header->note) {
        kit_put_u32(writer, header->note);
    }
}

void wire_encode(struct kit_writer *writer, const struct wire_header *header)
{
    kit_put_u32(writer, header->xid);
    kit_put_u32(writer, header->version);
    kit_put_u32(writer, header->credits);
    kit_put_u32(writer, header->procedure);
    if (header->procedure == WIRE_ERROR) {
        encode_error(writer, header);
        return;
    }
    for (unsigned i = 0; i < header->read_count; i++) {
        const struct wire_chunk *chunk = &header->reads[i];
        for (unsigned j = 0; j < chunk->count; j++) {
            kit_put_u32(writer, 1);
            kit_put_u32(writer, chunk->position);
            encode_segment(writer, &header->segments[chunk->first + j]);
        }
    }
    kit_put_u32(writer, 0);
    for (unsigned i = 0; i < header->write_count; i++) {
        encode_chunk(writer, header, &header->writes[i]);
    }
    kit_put_u32(writer, 0);
    if (header->has_reply) {
        encode_chunk(writer, header, &header->reply);
    } else {
        kit_put_u32(writer, 0);
    }
}

size_t wire_encoded_size(const struct wire_header *header)
{
    if (header->procedure == WIRE_ERROR) {
        return header->error == WIRE_ERR_VERS ? 7 * WORD : header->note ? 6 * WORD : 5 * WORD;
    }
    size_t size = WIRE_MIN_HEADER;
    for (unsigned i = 0; i < header->read_count; i++) {
        size += header->reads[i].count * (2 * WORD + SEGMENT_SIZE);
    }
    for (unsigned i = 0; i < header->write_count; i++) {
        size += 2 * WORD + header->writes[i].count * SEGMENT_SIZE;
    }
    return size + (header->has_reply ? WORD + header->reply.count * SEGMENT_SIZE : 0);
}

bool wire_add_chunk(struct wire_header *header, struct wire_chunk *chunk, struct wire_segment whole,
                    uint32_t segment_size)
{
    *chunk = (struct wire_chunk){.first = header->segment_count};
    for (; whole.length > 0; chunk->count++) {
        if (header->segment_count == WIRE_MAX_SEGMENTS) {
            return false;
        }
        struct wire_segment *segment = &header->segments[header->segment_count++];
        *segment = whole;
        segment->length = whole.length < segment_size ? whole.length : segment_size;
        whole.offset += segment->length;
        whole.length -= segment->length;
    }
    return true;
}

uint64_t wire_chunk_length(const struct wire_header *header, const struct wire_chunk *chunk)
{
    uint64_t length = 0;
    for (unsigned i = 0; i < chunk->count; i++) {
        length += header->segments[chunk->first + i].length;
    }
    return length;
}
