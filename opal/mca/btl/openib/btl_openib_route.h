/* Which link carries a peer's traffic, and when to make another. Failover is no more than this:
 * traffic takes the best link that is ready. */
#ifndef BTL_OPENIB_ROUTE_H
#define BTL_OPENIB_ROUTE_H

#include "opal/mca/btl/openib/btl_openib_link.h"

/* Each returns a ready link, or NULL after asking for one. */
struct openib_link *openib_route_messages(openib_peer_t *peer, unsigned lane);
struct openib_link *openib_route_transfers(openib_peer_t *peer);
struct openib_link *openib_route_stripe(openib_peer_t *peer);

/* Asks for links on the rails that are better than those in use. */
void openib_route_seek_better(openib_peer_t *peer);

void openib_route_link_ready(struct openib_link *link);
void openib_route_link_ended(struct openib_link *link, const char *cause);

/* Makes no link for the lane, on this path or a worse one, for a while. */
void openib_route_hold_off(struct openib_path *path, uint64_t duration);

void openib_route_timer_due(struct kit_timer *timer);

#endif
