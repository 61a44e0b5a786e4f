/* When to start a handshake, and on which rail. */
#ifndef ENGINE_CM_DIAL_H
#define ENGINE_CM_DIAL_H

#include "opal/mca/common/verbena/engine/cm/remote.h"

/* The lane has traffic and no connection: any rail will do. */
void dial_want_lane(struct remote *remote, unsigned lane);

/* This slot would be welcome beside the lane's others. Harmless on NULL. */
void dial_want_slot(struct remote *remote, struct conn_slot *slot);

/* Forgets all delays, and gives up the handshakes that may have been lost in an outage. */
void dial_afresh(struct remote *remote);

/* Ends the handshakes that we accepted at least `age` ago. Their asker may have given them up
 * unheard, and they hold the slots that we would dial. */
void dial_drop_half_open(struct remote *remote, uint64_t age);

/* What we know of the peer's ports has changed. */
void dial_reconsider(struct remote *remote);

/* The peer says that these ports of its own are down: the others are tried first. */
void dial_avoid_ports(struct remote *remote, uint8_t down);

/* For remote_init. */
void dial_due(struct kit_timer *timer);

#endif
