#include "contrib/acm/wire.h"

#include "opal/mca/common/kit/codec.h"

/* Base version, class and class version. */
static const uint8_t protocol[] = {1, 0x2c, 1};

enum {
    METHOD_REQUEST = 0x01,
    METHOD_REPLY = 0x81,
    CONTROL_RESOLVE = 0x0001
};

void wire_encode(const struct wire_message *message, uint8_t packet[WIRE_SIZE])
{
    uint8_t field_size = message->is_reply ? 0 : ACM_MAX_ADDRESS;
    struct kit_writer out = kit_writer_on(memset(packet, 0, WIRE_SIZE), WIRE_SIZE);
    kit_put_bytes(&out, protocol, sizeof(protocol));
    kit_put_u8(&out, message->is_reply ? METHOD_REPLY : METHOD_REQUEST);
    kit_put_u16(&out, 0);
    kit_put_u16(&out, CONTROL_RESOLVE);
    kit_put_u64(&out, message->tid);
    kit_put_u8(&out, message->destination.type);
    kit_put_u8(&out, field_size);
    kit_put_u8(&out, message->source.type);
    kit_put_u8(&out, field_size);
    kit_put_u8(&out, message->group_count);
    kit_put_space(&out, 3);
    kit_put_bytes(&out, message->destination.bytes, ACM_MAX_ADDRESS);
    kit_put_bytes(&out, message->source.bytes, ACM_MAX_ADDRESS);
    kit_put_bytes(&out, message->groups, message->group_count * sizeof(message->groups[0]));
}

static const char *decode_header(struct wire_message *message, struct kit_reader *in)
{
    if (memcmp(kit_get_view(in, sizeof(protocol)), protocol, sizeof(protocol)) != 0) {
        return "another protocol or version";
    }
    uint8_t method = kit_get_u8(in);
    if (method != METHOD_REQUEST && method != METHOD_REPLY) {
        return "unknown method";
    }
    uint16_t status = kit_get_u16(in);
    if (status != 0 || kit_get_u16(in) != CONTROL_RESOLVE) {
        return "unknown status or control word";
    }
    message->is_reply = method == METHOD_REPLY;
    message->tid = kit_get_u64(in);
    return NULL;
}

const char *wire_decode(struct wire_message *message, const void *packet, size_t size)
{
    if (size != WIRE_SIZE) {
        return "wrong size";
    }
    *message = (struct wire_message){0};
    struct kit_reader in = kit_reader_on(packet, size);
    const char *fault = decode_header(message, &in);
    if (fault) {
        return fault;
    }

    uint8_t destination_type = kit_get_u8(&in);
    uint8_t destination_size = kit_get_u8(&in);
    uint8_t source_type = kit_get_u8(&in);
    uint8_t source_size = kit_get_u8(&in);
    message->group_count = kit_get_u8(&in);
    kit_get_view(&in, 3);
    const uint8_t *destination = kit_get_view(&in, ACM_MAX_ADDRESS);
    const uint8_t *source = kit_get_view(&in, ACM_MAX_ADDRESS);
    if (message->group_count == 0 || message->group_count > WIRE_MAX_GROUPS) {
        return "bad number of groups";
    }
    kit_get_bytes(&in, message->groups, message->group_count * sizeof(message->groups[0]));

    if (message->is_reply) {
        return NULL;
    }
    bool valid = address_from_field(&message->destination, destination_type, destination,
                                    destination_size) &&
                 address_from_field(&message->source, source_type, source, source_size);
    return valid ? NULL : "bad address";
}

union ibv_gid wire_mgid(uint16_t pkey, enum ibv_rate rate, enum ibv_mtu mtu)
{
    pkey |= PKEY_FULL_MEMBER;
    return (union ibv_gid){.raw = {0xff, 0x15, 0x40, 0x01, pkey >> 8, pkey & 0xff, 0, rate, mtu}};
}
