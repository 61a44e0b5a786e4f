/* Remembering what went wrong with a peer, to tell the user when it is over, one way or another. */
#ifndef ENGINE_CM_PEER_ERROR_H
#define ENGINE_CM_PEER_ERROR_H

#include "opal/mca/common/verbena/engine/cm/remote.h"

/* In a cause, for a failure to stay within the budget. */
#define CAUSE_BUDGET "it would pass btl_openib_max_pinned"

struct peer_error {
    uint64_t since;    /* less the time for which nothing waited */
    uint64_t noted_at; /* the last cause */
    uint64_t short_at; /* when we last lacked the resources for a connection */
    uint64_t short_since;
    uint64_t hopeless_since; /* and have had no other to close */
    char first_cause[CAUSE_MAX];
    char last_cause[CAUSE_MAX];
};

/* `silence` is for how long nothing had been heard before. */
void peer_error_note(struct remote *remote, const char *cause, uint64_t silence);

/* Traffic needs a connection. If none was wanted since the last failure, that time cost nothing. */
void peer_error_skip_idleness(struct remote *remote);

/* We could not make a connection. That ends the job if it keeps happening: soon if there is no hope
 * that others will be closed. */
void peer_error_shortage(struct remote *remote, const char *cause, bool hope);

/* The connection takes over from a broken one: counts it, and says so if `announce` is set. */
void peer_error_over(struct conn *conn, bool announce);

/* Ends the job with a topic that takes both ends' ports and the causes. */
void peer_error_fail(const struct remote *remote, const char *topic);

/* Says the same of a peer that is still being tried, the first time. */
void peer_error_warn(const struct remote *remote);

void peer_error_malformed(const struct remote *remote);
void peer_error_access_refused(const struct remote *remote);

/* A connection has broken. Ends the job if our own adapter keeps refusing what we ask of it. */
void peer_error_count_local(const struct remote *remote, struct conn_slot *slot, bool local);

#endif
