#include "opal/mca/common/rdgram/paths.h"

#include <stdlib.h>

#include "opal/mca/common/kit/error.h"
#include "opal/mca/common/kit/log.h"

enum {
    RETRY_PAUSE_US = 10000,
    /* RoCE v2 over IPv4 puts the IP header in the last 20 bytes of the GRH's space. */
    IPV4_HEADER_OFFSET = 20,
    IPV4_SOURCE_OFFSET = IPV4_HEADER_OFFSET + 12,
    IPV4_VERSION_AND_LENGTH = 0x45
};

struct path {
    struct ibv_ah *ah;
    uint64_t retry_at;
};

/*
 * On RoCE this waits for the neighbour's MAC address, up to a second if it is down. After a failure
 * the path rests for as long again, so that its many peers do not each stall the owner's loop.
 */
static void resolve(struct rdgram_paths *paths, struct path *path, const struct hca_address *to)
{
    uint64_t start = kit_now_us();
    struct ibv_ah_attr attr;

    if (start < path->retry_at) {
        return;
    }
    hca_address_to_ah_attr(paths->port, to, paths->service_level, &attr);
    errno = 0;
    path->ah = ibv_create_ah(paths->port->device->pd, &attr);
    if (!path->ah) {
        kit_log(KIT_LOG_DEBUG, "%s: ibv_create_ah: %s", paths->port->name,
                strerror(-kit_last_error()));
        uint64_t end = kit_now_us();
        path->retry_at = end + (end - start) + RETRY_PAUSE_US;
    }
}

struct ibv_ah *rdgram_paths_get(struct rdgram_paths *paths, const struct hca_address *to)
{
    uint8_t key[sizeof(to->gid) + sizeof(to->lid)];
    memcpy(key, &to->gid, sizeof(to->gid));
    memcpy(key + sizeof(to->gid), &to->lid, sizeof(to->lid));

    struct path *path = kit_hash_get(&paths->by_address, key, sizeof(key));
    if (!path) {
        path = calloc(1, sizeof(*path));
        if (!path || kit_hash_put(&paths->by_address, key, sizeof(key), path) != 0) {
            free(path);
            return NULL;
        }
    }
    if (!path->ah) {
        resolve(paths, path, to);
    }
    return path->ah;
}

void rdgram_paths_clear(struct rdgram_paths *paths)
{
    struct kit_hash_cursor cursor = {0};
    struct path *path;

    while ((path = kit_hash_next(&paths->by_address, &cursor))) {
        if (path->ah) {
            ibv_destroy_ah(path->ah);
        }
        free(path);
    }
    kit_hash_clear(&paths->by_address);
}

static union ibv_gid source_gid(const struct hca_port *port, const uint8_t *header)
{
    union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};
    bool is_grh = memcmp(header + offsetof(struct ibv_grh, dgid), &port->gid, sizeof(gid)) == 0;

    if (!is_grh && port->link == HCA_LINK_ROCE &&
        header[IPV4_HEADER_OFFSET] == IPV4_VERSION_AND_LENGTH) {
        memcpy(&gid.raw[12], header + IPV4_SOURCE_OFFSET, 4);
    } else {
        memcpy(&gid, header + offsetof(struct ibv_grh, sgid), sizeof(gid));
    }
    return gid;
}

struct rdgram_address rdgram_path_back(const struct hca_port *port, const struct ibv_wc *completion,
                                       const uint8_t *header)
{
    struct rdgram_address from = {
        .port = {.link = port->link,
                 .mtu = port->mtu,
                 .lid = port->link == HCA_LINK_IB ? completion->slid : 0},
        .qpn = completion->src_qp,
    };

    if (completion->wc_flags & IBV_WC_GRH) {
        from.port.gid = source_gid(port, header);
    } else {
        from.port.gid.global.subnet_prefix = port->gid.global.subnet_prefix;
    }
    return from;
}
