/*
 * Polled rings. A busy peer writes its small messages straight into our memory, which saves the
 * receive request and the completion. Message number N of a link goes to slot N of the ring and
 * costs a credit like any other, so a slot is free whenever its sender has a credit.
 */
#ifndef BTL_OPENIB_RING_H
#define BTL_OPENIB_RING_H

#include "opal/mca/btl/openib/btl_openib_link.h"

/* Gives a busy link a ring and tells its peer, where rings are wanted and any are left. */
void openib_ring_offer(struct openib_link *link);
bool openib_ring_take_offer(openib_peer_t *peer, struct kit_reader *offer);

/* Takes in the messages that are next on the link. */
void openib_ring_poll(struct openib_ring *ring);
void openib_rings_poll(void);

/* Harmless on a link without one. */
void openib_ring_destroy(struct openib_link *link);

#endif
