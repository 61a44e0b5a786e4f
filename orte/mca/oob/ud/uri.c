#include "orte/mca/oob/ud/uri.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/mca/common/kit/tokens.h"

#define URI_VERSION "v1"

char *ud_uri_format(const struct ud_contact *contact)
{
    char text[32 + UD_PORTS_MAX * 64];
    int used = sprintf(text, UD_URI_SCHEME URI_VERSION ".%016" PRIx64, contact->token);
    for (int i = 0; i < contact->port_count; i++) {
        uint8_t wire[HCA_ADDRESS_WIRE_SIZE];
        struct kit_writer writer = kit_writer_on(wire, sizeof(wire));
        hca_address_encode(&writer, &contact->ports[i].port);
        used += sprintf(text + used, ",%06" PRIx32 ".", contact->ports[i].qpn);
        for (size_t byte = 0; byte < sizeof(wire); byte++) {
            used += sprintf(text + used, "%02x", wire[byte]);
        }
    }
    return strdup(text);
}

/* Exactly `digits` digits, at most 16. */
static bool parse_hex(struct kit_token field, int digits, uint64_t *number)
{
    *number = 0;
    for (int i = 0; i < field.length; i++) {
        int c = (unsigned char) field.text[i];
        if (!isxdigit(c)) {
            return false;
        }
        *number = *number << 4 | (unsigned) (c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10);
    }
    return field.length == digits;
}

static bool parse_address(struct kit_token field, struct hca_address *address)
{
    uint8_t wire[HCA_ADDRESS_WIRE_SIZE];
    if (field.length != 2 * HCA_ADDRESS_WIRE_SIZE) {
        return false;
    }
    for (int i = 0; i < HCA_ADDRESS_WIRE_SIZE; i++) {
        uint64_t byte;
        if (!parse_hex((struct kit_token){field.text + 2 * i, 2}, 2, &byte)) {
            return false;
        }
        wire[i] = (uint8_t) byte;
    }
    struct kit_reader reader = kit_reader_on(wire, sizeof(wire));
    return hca_address_decode(&reader, address) == 0 && address->link != HCA_LINK_IWARP;
}

static bool parse_port(struct kit_token item, struct rdgram_address *port)
{
    struct kit_token address;
    uint64_t qpn;
    if (!kit_token_split(&item, '.', &address) || !parse_hex(item, 6, &qpn) ||
        !parse_address(address, &port->port)) {
        return false;
    }
    port->qpn = (uint32_t) qpn;
    /* QPs 0 and 1 belong to the subnet's management, and the last number means multicast. */
    return qpn > 1 && qpn < 0xffffff;
}

int ud_uri_parse(const char *uri, struct ud_contact *contact)
{
    if (strncmp(uri, UD_URI_SCHEME, strlen(UD_URI_SCHEME)) != 0) {
        return -ENOENT;
    }
    memset(contact, 0, sizeof(*contact));
    const char *rest = uri + strlen(UD_URI_SCHEME);
    struct kit_token item, token;
    if (!kit_token_next(&rest, &item) || !kit_token_split(&item, '.', &token) ||
        !kit_token_is(item, URI_VERSION) || !parse_hex(token, 16, &contact->token)) {
        return -EINVAL;
    }
    while (kit_token_next(&rest, &item)) {
        if (contact->port_count == UD_PORTS_MAX ||
            !parse_port(item, &contact->ports[contact->port_count++])) {
            return -EINVAL;
        }
    }
    return contact->port_count > 0 ? 0 : -EINVAL;
}
