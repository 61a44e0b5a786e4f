/* The transport's own messages. They travel in a stream, so each arrives once and in order. */
#ifndef BTL_OPENIB_CONTROL_H
#define BTL_OPENIB_CONTROL_H

#include "opal/mca/btl/openib/btl_openib_peer.h"

/* Adds one to the backlog. False, with the job failed, if there is no memory. */
bool openib_control_send(openib_peer_t *peer, uint8_t tag, const void *bytes, size_t size);

/* Sends our card, once. A peer needs it to answer while it computes, because only an application
 * thread may read the modex. */
bool openib_control_introduce(openib_peer_t *peer);

/* False for a malformed message. */
bool openib_control_handle(openib_peer_t *peer, uint8_t tag, struct kit_reader *message);

#endif
