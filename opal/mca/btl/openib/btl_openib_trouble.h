/* Remembering what went wrong with a peer, to tell the user when it is over, one way or another. */
#ifndef BTL_OPENIB_TROUBLE_H
#define BTL_OPENIB_TROUBLE_H

#include "opal/mca/btl/openib/btl_openib_link.h"

void openib_trouble_note(openib_peer_t *peer, const struct openib_path *path, const char *cause);

/* We could not make a link. That ends the job if it keeps happening and no other link serves. */
void openib_trouble_shortage(openib_peer_t *peer, const struct openib_path *path,
                             const char *cause);

/* The link takes over from a broken one: counts it, and says so if `announce` is set. */
void openib_trouble_over(struct openib_link *link, bool announce);

/* Ends the job with a topic that takes both ends' ports and the causes. */
void openib_trouble_fail(const openib_peer_t *peer, const char *topic);

#endif
