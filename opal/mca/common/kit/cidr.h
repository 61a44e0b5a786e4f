/* IPv4 and IPv6 networks in CIDR notation, and the addresses in them. */
#ifndef KIT_CIDR_H
#define KIT_CIDR_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "opal/mca/common/kit/tokens.h"

struct kit_cidr {
    sa_family_t family;
    uint8_t prefix_length;
    uint8_t bytes[16]; /* IPv4 uses the first four */
};

/* The network of that length around an address. Returns 0, or -EINVAL if it is not an IP address.
 */
int kit_cidr_around(const struct sockaddr_storage *address, unsigned prefix_length,
                    struct kit_cidr *cidr);

bool kit_cidr_contains(const struct kit_cidr *cidr, const struct sockaddr_storage *address);

/* Returns 0, or -EINVAL with the first malformed item of the comma list in `bad`. */
int kit_cidr_list_check(const char *list, struct kit_token *bad);

/* Malformed items match nothing. */
bool kit_cidr_list_contains(const char *list, const struct sockaddr_storage *address);

/* Writes the address without its port, or "none" if it is not an IP address, and returns `text`. */
const char *kit_ip_format(const struct sockaddr_storage *address, char text[INET6_ADDRSTRLEN]);

#endif
