/* IP addresses from text, for tests. */
#ifndef TEST_UNIT_KIT_IP_H
#define TEST_UNIT_KIT_IP_H

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

static inline struct sockaddr_storage ip_of(const char *text)
{
    struct sockaddr_storage ip = {.ss_family = strchr(text, ':') ? AF_INET6 : AF_INET};
    void *v4 = &((struct sockaddr_in *) &ip)->sin_addr;
    void *v6 = &((struct sockaddr_in6 *) &ip)->sin6_addr;
    if (inet_pton(ip.ss_family, text, ip.ss_family == AF_INET ? v4 : v6) != 1) {
        abort();
    }
    return ip;
}

#endif
