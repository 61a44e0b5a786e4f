#include "contrib/acm/resolver_parts.h"

#include <inttypes.h>

#include "contrib/acm/preload.h"
#include "opal/mca/common/kit/log.h"

static int load_host(void *context, const struct address *host, const union ibv_gid *gid)
{
    struct resolver *resolver = context;
    struct cached_host facts = {
        .gid = *gid, .expires = resolver_expiry(resolver, resolver->options->addr_timeout)};
    return cache_put_host(&resolver->cache, host, &facts);
}

static int load_route(void *context, const struct preload_route *route)
{
    struct resolver *resolver = context;
    union ibv_gid gid = resolver->port.gid;
    gid.global.interface_id = htobe64(route->guid);

    struct ibv_path_record path = resolver_path_to(resolver, &gid, route->lid);
    path.qosclass_sl = htobe16(route->sl);
    path.mtu = sa_exactly(route->mtu);
    path.rate = sa_exactly(route->rate);
    bool loops_back = gid_equal(&gid, &resolver->port.gid);
    path.packetlifetime = sa_exactly(loops_back ? 0 : resolver->port.subnet_timeout);
    return cache_put_route(&resolver->cache, &path,
                           resolver_expiry(resolver, resolver->options->route_timeout));
}

static FILE *open_file(const struct resolver *resolver, const char *name)
{
    FILE *file = fopen(name, "re");
    if (!file) {
        kit_log(KIT_LOG_ERROR, "%s: cannot preload %s: %s", resolver->port.name, name,
                strerror(errno));
    }
    return file;
}

static void report(const struct resolver *resolver, const char *name, long count, const char *what)
{
    if (count < 0) {
        kit_log(KIT_LOG_ERROR, "%s: stopped preloading %s: %s", resolver->port.name, name,
                strerror((int) -count));
    } else {
        kit_log(KIT_LOG_INFO, "%s: preloaded %ld %s from %s", resolver->port.name, count, what,
                name);
    }
}

static void load_routes(struct resolver *resolver, const char *name)
{
    const struct resolver_port *port = &resolver->port;
    if (port->reopened) {
        kit_log(KIT_LOG_INFO, "%s: the port has changed, so %s may be stale and is left out",
                port->name, name);
        return;
    }
    FILE *file = open_file(resolver, name);
    if (!file) {
        return;
    }
    struct preload_port ours = {be64toh(port->gid.global.interface_id), port->lid, port->lmc};
    long count = preload_routes(file, name, &ours, load_route, resolver);
    fclose(file);
    resolver->routes_preloaded = count > 0;
    if (count == -ENOENT) {
        kit_log(KIT_LOG_WARNING,
                "%s: %s has no block for GUID 0x%016" PRIx64 " with base LID %u; is it stale?",
                port->name, name, ours.guid, ours.lid);
    } else {
        report(resolver, name, count, "routes");
    }
}

static void load_hosts(struct resolver *resolver, const char *name)
{
    FILE *file = open_file(resolver, name);
    if (file) {
        report(resolver, name, preload_hosts(file, name, load_host, resolver), "hosts");
        fclose(file);
    }
}

void load_files(struct resolver *resolver)
{
    if (resolver->options->route_preload) {
        load_routes(resolver, resolver->options->route_data_file);
    }
    if (resolver->options->addr_preload) {
        load_hosts(resolver, resolver->options->addr_data_file);
    }
}
