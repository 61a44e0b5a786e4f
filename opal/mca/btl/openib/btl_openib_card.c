#include "opal/mca/btl/openib/btl_openib_card.h"

#include <errno.h>

#define CARD_MAGIC   0x56424e41 /* "VBNA" */
#define CARD_VERSION 1

/* The terminator travels too, so that a reader can use the string where it lies. */
static void put_string(struct kit_writer *writer, const char *text)
{
    size_t length = strnlen(text, UINT8_MAX - 1);
    kit_put_u8(writer, (uint8_t) (length + 1));
    kit_put_bytes(writer, text, length);
    kit_put_u8(writer, 0);
}

static const char *get_string(struct kit_reader *reader)
{
    uint8_t size = kit_get_u8(reader);
    const uint8_t *text = kit_get_view(reader, size);
    if (!text || size == 0 || text[size - 1] != '\0') {
        reader->overflow = true;
        return "";
    }
    return (const char *) text;
}

static void put_port(struct kit_writer *writer, const struct openib_card_port *port)
{
    sa_family_t family = port->network.family;
    put_string(writer, port->name);
    kit_put_u8(writer, port->device);
    kit_put_u8(writer, port->distance);
    kit_put_u8(writer, (uint8_t) port->link);
    kit_put_u64(writer, port->subnet_prefix);
    kit_put_u8(writer, family == AF_INET ? 4 : family == AF_INET6 ? 6 : 0);
    kit_put_u8(writer, port->network.prefix_length);
    kit_put_bytes(writer, port->network.bytes, sizeof(port->network.bytes));
    kit_put_u8(writer, (uint8_t) port->cpc_count);
    for (unsigned i = 0; i < port->cpc_count; i++) {
        put_string(writer, port->cpcs[i].name);
        kit_put_u8(writer, port->cpcs[i].priority);
        kit_put_u8(writer, (uint8_t) port->cpcs[i].blob_size);
        kit_put_bytes(writer, port->cpcs[i].blob, port->cpcs[i].blob_size);
    }
}

static bool get_port(struct kit_reader *reader, struct openib_card_port *port)
{
    port->name = get_string(reader);
    port->device = kit_get_u8(reader);
    port->distance = kit_get_u8(reader);
    port->link = (enum hca_link) kit_get_u8(reader);
    port->subnet_prefix = kit_get_u64(reader);
    uint8_t ip_version = kit_get_u8(reader);
    port->network.family = ip_version == 4 ? AF_INET : ip_version == 6 ? AF_INET6 : AF_UNSPEC;
    port->network.prefix_length = kit_get_u8(reader);
    kit_get_bytes(reader, port->network.bytes, sizeof(port->network.bytes));
    port->cpc_count = kit_get_u8(reader);
    if (port->device >= OPENIB_MAX_PORTS || port->cpc_count > OPENIB_MAX_CPCS ||
        port->link < HCA_LINK_IB || port->link > HCA_LINK_IWARP ||
        port->network.prefix_length > (ip_version == 4 ? 32 : 128)) {
        return false;
    }
    for (unsigned i = 0; i < port->cpc_count; i++) {
        port->cpcs[i].name = get_string(reader);
        port->cpcs[i].priority = kit_get_u8(reader);
        port->cpcs[i].blob_size = kit_get_u8(reader);
        port->cpcs[i].blob = kit_get_view(reader, port->cpcs[i].blob_size);
    }
    return true;
}

size_t openib_card_encode(const struct openib_card *card, uint8_t *bytes, size_t size)
{
    struct kit_writer writer = kit_writer_on(bytes, size);
    kit_put_u32(&writer, CARD_MAGIC);
    kit_put_u8(&writer, CARD_VERSION);
    kit_put_u64(&writer, card->token);
    kit_put_u8(&writer, card->device_atomics);
    put_string(&writer, card->host);
    put_string(&writer, card->queues);
    put_string(&writer, card->shape);
    kit_put_u8(&writer, (uint8_t) card->port_count);
    for (unsigned i = 0; i < card->port_count; i++) {
        put_port(&writer, &card->ports[i]);
    }
    return writer.overflow ? 0 : writer.used;
}

int openib_card_decode(const uint8_t *bytes, size_t size, struct openib_card *card)
{
    struct kit_reader reader = kit_reader_on(bytes, size);
    if (kit_get_u32(&reader) != CARD_MAGIC || kit_get_u8(&reader) != CARD_VERSION) {
        return -EPROTONOSUPPORT;
    }
    card->token = kit_get_u64(&reader);
    card->device_atomics = kit_get_u8(&reader) != 0;
    card->host = get_string(&reader);
    card->queues = get_string(&reader);
    card->shape = get_string(&reader);
    card->port_count = kit_get_u8(&reader);
    if (card->port_count > OPENIB_MAX_PORTS) {
        return -EBADMSG;
    }
    for (unsigned i = 0; i < card->port_count; i++) {
        if (!get_port(&reader, &card->ports[i])) {
            return -EBADMSG;
        }
    }
    return reader.overflow ? -EBADMSG : 0;
}
