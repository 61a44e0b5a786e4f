/* The files that fill the caches at start. Bad lines are logged and the others still load. */
#ifndef ACM_PRELOAD_H
#define ACM_PRELOAD_H

#include <stdio.h>

#include "contrib/acm/address.h"

struct preload_port {
    uint64_t guid;
    uint16_t lid;
    uint8_t lmc;
};

struct preload_route {
    uint64_t guid;
    uint16_t lid;
    uint8_t sl;
    uint8_t mtu;
    uint8_t rate;
};

/* Both return 0, or a negative errno that ends the loading. */
typedef int preload_host_fn(void *context, const struct address *host, const union ibv_gid *gid);
typedef int preload_route_fn(void *context, const struct preload_route *route);

/* Lines of "NAME-OR-IP GID". Returns how many were loaded, or a negative errno. */
long preload_hosts(FILE *file, const char *name, preload_host_fn *load, void *context);

/* The block of OpenSM's path dump whose GUID and LID are those of `port`. Returns how many routes
 * were loaded, -ENOENT if there is no such block, or another negative errno. */
long preload_routes(FILE *stream, const char *name, const struct preload_port *port,
                    preload_route_fn *load, void *context);

#endif
