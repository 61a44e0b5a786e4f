/* Any bytes as an options, hosts and route file. What loads must be in range. */
#include <assert.h>

#include "contrib/acm/options.h"
#include "contrib/acm/preload.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int check_host(void *context, const struct address *host, const union ibv_gid *gid)
{
    (void) context;
    assert(host->length > 0 && host->length < ACM_MAX_ADDRESS && !gid_is_zero(gid));
    return 0;
}

static int check_route(void *context, const struct preload_route *route)
{
    (void) context;
    assert(route->guid && lid_is_unicast(route->lid) && route->sl < 16 &&
           route->mtu <= IBV_MTU_4096);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Mutation would take long to find the header of our own block. */
    static const char header[] = "Channel Adapter 0x1, base LID 2\n";
    static const struct preload_port port = {1, 2, 1};
    FILE *file = fmemopen(NULL, sizeof(header) + size, "w+");
    fputs(header, file);
    fwrite(data, 1, size, file);

    rewind(file);
    preload_routes(file, "routes", &port, check_route, NULL);
    fseek(file, sizeof(header) - 1, SEEK_SET);
    preload_hosts(file, "hosts", check_host, NULL);

    struct options options = options_defaults;
    fseek(file, sizeof(header) - 1, SEEK_SET);
    options_read(&options, file, "options");
    options_log(&options);
    assert(options.timeout > 0 && options.recv_depth > 0 && options.min_mtu >= 256);
    fclose(file);
    return 0;
}
