/*
 * Atomics that the target's processor performs.
 *
 * When a link breaks, nothing can tell whether an atomic done by the device took effect, nor what
 * it fetched. A request and an answer in the streams arrive exactly once, whatever happens. They
 * also work without device atomics, and across devices.
 */
#ifndef BTL_OPENIB_ATOMIC_H
#define BTL_OPENIB_ATOMIC_H

#include "opal/mca/btl/openib/btl_openib_op.h"
#include "opal/mca/btl/openib/btl_openib_peer.h"

/* Whether this rank's device, and not its processor, does the atomics on its memory. */
bool openib_atomics_by_device(void);

/* Queues the request. The op finishes when the answer comes. False if there is no memory. */
bool openib_atomic_ask(openib_peer_t *peer, struct openib_op *op);

/* Each returns false for a malformed message. */
bool openib_atomic_serve(openib_peer_t *peer, struct kit_reader *message);
bool openib_atomic_answered(openib_peer_t *peer, struct kit_reader *message);

#endif
