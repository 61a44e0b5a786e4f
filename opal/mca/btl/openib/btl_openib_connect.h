/* The transport's side of cpc.h. All of it runs on the service thread. */
#ifndef BTL_OPENIB_CONNECT_H
#define BTL_OPENIB_CONNECT_H

#include "opal/mca/btl/openib/btl_openib_link.h"

extern const mca_cpc_host_t openib_cpc_host;

/* Starts a handshake on a path that has no link. False if we lack the resources. */
bool openib_connect(openib_peer_t *peer, const struct openib_rail *rail, struct openib_path *path);

#endif
