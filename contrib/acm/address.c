#include "contrib/acm/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

static struct address address_of(enum address_type type, const void *bytes, size_t length)
{
    struct address address = {.type = type, .length = length};
    memcpy(address.bytes, bytes, length);
    return address;
}

bool address_from_field(struct address *address, unsigned type, const uint8_t *field, size_t size)
{
    static const uint8_t lengths[] = {
        [ADDRESS_IPV4] = 4, [ADDRESS_IPV6] = 16, [ADDRESS_GID] = 16, [ADDRESS_LID] = 2};
    if (type > ADDRESS_LID || size > ACM_MAX_ADDRESS) {
        return false;
    }
    size_t length = type == ADDRESS_NAME ? strnlen((const char *) field, size) : lengths[type];
    if (length == 0 || length > size) {
        return false;
    }
    *address = address_of(type, field, length);
    return true;
}

const char *address_parse(struct address *address, const char *text)
{
    uint8_t ip[16];
    size_t length = strlen(text);
    if (inet_pton(AF_INET, text, ip) == 1) {
        *address = address_of(ADDRESS_IPV4, ip, 4);
    } else if (inet_pton(AF_INET6, text, ip) == 1) {
        *address = address_of(ADDRESS_IPV6, ip, 16);
    } else if (strchr(text, '.') && strspn(text, "0123456789./") == length) {
        return "is not a valid IPv4 address";
    } else if (strchr(text, ':') && strspn(text, "0123456789abcdefABCDEF:./") == length) {
        return "is not a valid IPv6 address";
    } else if (length == 0 || length >= ACM_MAX_ADDRESS) {
        return "is not a name of 1 to 63 bytes";
    } else {
        *address = address_of(ADDRESS_NAME, text, length);
    }
    return NULL;
}

struct address address_of_gid(const union ibv_gid *gid)
{
    return address_of(ADDRESS_GID, gid->raw, sizeof(gid->raw));
}

struct address address_of_lid(uint16_t lid)
{
    __be16 bytes = htobe16(lid);
    return address_of(ADDRESS_LID, &bytes, sizeof(bytes));
}

struct address address_of_path(const struct ibv_path_record *path)
{
    return path->dlid ? address_of_lid(be16toh(path->dlid)) : address_of_gid(&path->dgid);
}

struct address_key address_key(const struct address *address)
{
    struct address_key key = {.size = 1 + address->length, .bytes = {address->type}};
    for (size_t i = 0; i < address->length; i++) {
        uint8_t byte = address->bytes[i];
        bool capital = address->type == ADDRESS_NAME && byte >= 'A' && byte <= 'Z';
        key.bytes[1 + i] = capital ? byte - 'A' + 'a' : byte;
    }
    return key;
}

bool address_equal(const struct address *a, const struct address *b)
{
    struct address_key key_a = address_key(a), key_b = address_key(b);
    return memcmp(&key_a, &key_b, sizeof(key_a)) == 0;
}

void *address_table_get(const struct kit_hash *table, const struct address *address)
{
    struct address_key key = address_key(address);
    return kit_hash_get(table, key.bytes, key.size);
}

int address_table_put(struct kit_hash *table, const struct address *address, void *value)
{
    struct address_key key = address_key(address);
    return kit_hash_put(table, key.bytes, key.size, value);
}

void *address_table_remove(struct kit_hash *table, const struct address *address)
{
    struct address_key key = address_key(address);
    return kit_hash_remove(table, key.bytes, key.size);
}

void address_table_free(struct kit_hash *table)
{
    struct kit_hash_cursor cursor = {0};
    for (void *value; (value = kit_hash_next(table, &cursor));) {
        free(value);
    }
    kit_hash_clear(table);
}

struct address_text address_text(const struct address *address)
{
    struct address_text out = {{0}};
    const uint8_t *bytes = address->bytes;
    if (address->type == ADDRESS_NAME) {
        for (size_t i = 0; i < address->length; i++) {
            out.text[i] = bytes[i] < ' ' || bytes[i] == 0x7f ? '?' : (char) bytes[i];
        }
    } else if (address->type == ADDRESS_LID) {
        snprintf(out.text, sizeof(out.text), "LID %u", bytes[0] << 8 | bytes[1]);
    } else {
        int family = address->type == ADDRESS_IPV4 ? AF_INET : AF_INET6;
        inet_ntop(family, bytes, out.text, sizeof(out.text));
    }
    return out;
}

struct address_text gid_text(const union ibv_gid *gid)
{
    struct address address = address_of_gid(gid);
    return address_text(&address);
}
