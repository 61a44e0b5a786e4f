#include "opal/mca/common/kit/cidr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static unsigned bits_of(sa_family_t family)
{
    return family == AF_INET ? 32 : 128;
}

static const uint8_t *bytes_of(const struct sockaddr_storage *address)
{
    switch (address->ss_family) {
    case AF_INET:
        return (const uint8_t *) &((const struct sockaddr_in *) address)->sin_addr;
    case AF_INET6:
        return ((const struct sockaddr_in6 *) address)->sin6_addr.s6_addr;
    default:
        return NULL;
    }
}

/* "10.1.0.0/16", "fd00::/8", or a bare address, which stands for itself. Returns 0 or -EINVAL. */
static int parse(struct kit_token text, struct kit_cidr *cidr)
{
    struct kit_token suffix;
    bool has_suffix = kit_token_split(&text, '/', &suffix);
    char address[INET6_ADDRSTRLEN];
    if (!kit_token_copy(text, address, sizeof(address))) {
        return -EINVAL;
    }
    *cidr = (struct kit_cidr){.family = strchr(address, ':') ? AF_INET6 : AF_INET};
    uint64_t length = bits_of(cidr->family);
    if (inet_pton(cidr->family, address, cidr->bytes) != 1 ||
        (has_suffix && kit_token_to_number(suffix, length, &length) != 0)) {
        return -EINVAL;
    }
    cidr->prefix_length = (uint8_t) length;
    return 0;
}

int kit_cidr_around(const struct sockaddr_storage *address, unsigned prefix_length,
                    struct kit_cidr *cidr)
{
    const uint8_t *bytes = bytes_of(address);
    if (!bytes || prefix_length > bits_of(address->ss_family)) {
        return -EINVAL;
    }
    *cidr =
        (struct kit_cidr){.family = address->ss_family, .prefix_length = (uint8_t) prefix_length};
    memcpy(cidr->bytes, bytes, bits_of(cidr->family) / 8);
    return 0;
}

bool kit_cidr_contains(const struct kit_cidr *cidr, const struct sockaddr_storage *address)
{
    const uint8_t *bytes = bytes_of(address);
    unsigned whole = cidr->prefix_length / 8;
    unsigned rest = cidr->prefix_length % 8;
    if (!bytes || address->ss_family != cidr->family || memcmp(bytes, cidr->bytes, whole) != 0) {
        return false;
    }
    return rest == 0 || (bytes[whole] ^ cidr->bytes[whole]) >> (8 - rest) == 0;
}

int kit_cidr_list_check(const char *list, struct kit_token *bad)
{
    struct kit_cidr cidr;
    while (kit_token_next(&list, bad)) {
        if (parse(*bad, &cidr) != 0) {
            return -EINVAL;
        }
    }
    return 0;
}

bool kit_cidr_list_contains(const char *list, const struct sockaddr_storage *address)
{
    struct kit_token item;
    struct kit_cidr cidr;
    while (kit_token_next(&list, &item)) {
        if (parse(item, &cidr) == 0 && kit_cidr_contains(&cidr, address)) {
            return true;
        }
    }
    return false;
}

const char *kit_ip_format(const struct sockaddr_storage *address, char text[INET6_ADDRSTRLEN])
{
    const uint8_t *bytes = bytes_of(address);
    if (!bytes || !inet_ntop(address->ss_family, bytes, text, INET6_ADDRSTRLEN)) {
        snprintf(text, INET6_ADDRSTRLEN, "none");
    }
    return text;
}
