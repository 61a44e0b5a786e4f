/* The NFS binding (RFC 8267): which results may be placed directly. They are the data of READ and
 * the path of READLINK. Arguments need no such knowledge, as Read chunks carry their position. */
#ifndef RPCRDMA_NFS_H
#define RPCRDMA_NFS_H

#include "contrib/rpcrdma/protocol/layout.h"

enum nfs_binding {
    NFS_NOTHING_DIRECT,
    NFS2_READ,
    NFS2_READLINK,
    NFS3_READ,
    NFS3_READLINK,
    NFS4_COMPOUND
};

enum nfs_binding nfs_classify_call(const uint8_t *call, size_t length);

/* Appends to `reply->items`. It stops at whatever it cannot parse, which then travels inline. */
void nfs_find_items(enum nfs_binding binding, struct reply *reply);

#endif
