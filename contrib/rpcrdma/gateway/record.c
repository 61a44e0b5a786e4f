#include "contrib/rpcrdma/gateway/record.h"

#include <sys/param.h>

#include "opal/mca/common/kit/codec.h"

#define IDENTITY_SIZE 8 /* XID and direction */

static void end_fragment_if_full(struct record_reader *reader)
{
    if (reader->fragment_left > 0) {
        return;
    }
    reader->marker_length = 0;
    if (reader->last_fragment) {
        struct buffer *record = reader->record;
        bool too_long = reader->too_long;
        reader->record = NULL;
        reader->too_long = false;
        reader->deliver(reader, record, too_long);
    }
}

static bool start_fragment(struct record_reader *reader)
{
    struct kit_reader marker = kit_reader_on(reader->marker, sizeof(reader->marker));
    uint32_t word = kit_get_u32(&marker);
    reader->last_fragment = word & RECORD_LAST_FRAGMENT;
    reader->fragment_left = word & ~RECORD_LAST_FRAGMENT;

    size_t total = (reader->record ? reader->record->length : 0) + reader->fragment_left;
    reader->too_long |= total > reader->limit;
    size_t size = reader->too_long ? IDENTITY_SIZE : total;
    if (!reader->record) {
        reader->record = buffer_get(reader->pool, size);
    }
    if (!reader->record || !buffer_reserve(&reader->record, size)) {
        return false;
    }
    end_fragment_if_full(reader);
    return true;
}

static size_t take_body(struct record_reader *reader, const uint8_t *bytes, size_t length)
{
    struct buffer *record = reader->record;
    size_t taken = MIN(length, reader->fragment_left), kept = taken;
    if (reader->too_long) {
        kept = MIN(taken, IDENTITY_SIZE - MIN(record->length, IDENTITY_SIZE));
    }
    memcpy(record->data + record->length, bytes, kept);
    record->length += kept;
    reader->fragment_left -= taken;
    end_fragment_if_full(reader);
    return taken;
}

bool record_feed(struct record_reader *reader, const uint8_t *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        if (reader->marker_length == sizeof(reader->marker)) {
            at += take_body(reader, bytes + at, length - at);
            continue;
        }
        reader->marker[reader->marker_length++] = bytes[at++];
        if (reader->marker_length == sizeof(reader->marker) && !start_fragment(reader)) {
            return false;
        }
    }
    return true;
}

size_t record_room(const struct record_reader *reader, uint8_t **place)
{
    if (reader->fragment_left == 0 || reader->too_long) {
        *place = NULL;
        return 0;
    }
    *place = reader->record->data + reader->record->length;
    return reader->fragment_left;
}

void record_filled(struct record_reader *reader, size_t length)
{
    if (length > 0) {
        reader->record->length += length;
        reader->fragment_left -= length;
        end_fragment_if_full(reader);
    }
}

void record_reader_clear(struct record_reader *reader)
{
    buffer_put(reader->record);
    reader->record = NULL;
}
