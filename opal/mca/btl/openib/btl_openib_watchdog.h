/* Notices what no event reports: a stalled QP, a handshake that hangs, a peer that stays silent. */
#ifndef BTL_OPENIB_WATCHDOG_H
#define BTL_OPENIB_WATCHDOG_H

#include "opal/mca/btl/openib/btl_openib_rq.h"

/* On the service thread. Harmless once it runs. */
void openib_watchdog_start(void);
void openib_watchdog_stop(void);

/* Gives more credits to the senders that have none left: on one queue, or with NULL on all. */
void openib_widen_full_windows(const struct openib_rq *rq);

#endif
