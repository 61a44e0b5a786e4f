#include "opal/mca/common/rdgram/wire.h"

#include "opal/mca/common/kit/codec.h"
#include "opal/mca/common/rdgram/rdgram.h"

size_t rdgram_encode_header(const struct rdgram_packet *packet, void *buffer)
{
    struct kit_writer out = kit_writer_on(buffer, RDGRAM_DATA_HEADER_SIZE);

    kit_put_u16(&out, RDGRAM_MAGIC);
    kit_put_u8(&out, RDGRAM_VERSION);
    kit_put_u8(&out, packet->type);
    kit_put_u16(&out, packet->size_limit);
    kit_put_u16(&out, packet->type == RDGRAM_DATA ? packet->data.length : 0);
    kit_put_u64(&out, packet->to);
    kit_put_u64(&out, packet->from);
    kit_put_u64(&out, packet->stream);
    switch (packet->type) {
    case RDGRAM_DATA:
        kit_put_u32(&out, packet->data.sequence);
        kit_put_u32(&out, packet->data.oldest);
        kit_put_u32(&out, packet->data.stamp);
        kit_put_u64(&out, packet->data.remaining);
        break;
    case RDGRAM_ACK:
        kit_put_u32(&out, packet->ack.next);
        kit_put_u32(&out, packet->ack.echo);
        kit_put_u64(&out, packet->ack.held);
        break;
    case RDGRAM_RESET:
        kit_put_u32(&out, packet->reason);
        break;
    }
    return out.used;
}

static bool decode_data(struct kit_reader *in, uint16_t length, struct rdgram_data *data)
{
    data->sequence = kit_get_u32(in);
    data->oldest = kit_get_u32(in);
    data->stamp = kit_get_u32(in);
    data->remaining = kit_get_u64(in);
    data->length = length;
    data->payload = kit_get_view(in, length);
    return data->sequence - data->oldest < RDGRAM_MAX_WINDOW && length <= data->remaining &&
           (length > 0 || data->remaining == 0);
}

static bool decode_body(struct kit_reader *in, uint16_t length, struct rdgram_packet *packet)
{
    switch (packet->type) {
    case RDGRAM_DATA:
        return decode_data(in, length, &packet->data);
    case RDGRAM_ACK:
        packet->ack.next = kit_get_u32(in);
        packet->ack.echo = kit_get_u32(in);
        packet->ack.held = kit_get_u64(in);
        return length == 0;
    case RDGRAM_RESET:
        packet->reason = kit_get_u32(in);
        return length == 0 && packet->reason != RDGRAM_RESET_NONE;
    }
    return false;
}

enum rdgram_verdict rdgram_decode(const void *bytes, size_t length, uint64_t own_token,
                                  struct rdgram_packet *packet)
{
    struct kit_reader in = kit_reader_on(bytes, length);
    uint16_t magic = kit_get_u16(&in);
    uint8_t version = kit_get_u8(&in);

    packet->type = kit_get_u8(&in);
    packet->size_limit = kit_get_u16(&in);
    uint16_t payload_length = kit_get_u16(&in);
    packet->to = kit_get_u64(&in);
    packet->from = kit_get_u64(&in);
    packet->stream = kit_get_u64(&in);
    if (in.overflow) {
        return RDGRAM_PACKET_SHORT;
    }
    if (magic != RDGRAM_MAGIC || version != RDGRAM_VERSION || packet->to != own_token) {
        return RDGRAM_PACKET_FOREIGN;
    }

    bool consistent = decode_body(&in, payload_length, packet);
    if (in.overflow) {
        return RDGRAM_PACKET_SHORT;
    }
    if (!consistent || kit_reader_left(&in) > 0 || packet->size_limit < RDGRAM_MIN_PACKET) {
        return RDGRAM_PACKET_INVALID;
    }
    return RDGRAM_PACKET_GOOD;
}
