/* The service thread. It owns handshakes, timers and device events, and keeps traffic moving while
 * the application computes. It never calls Open MPI. */
#ifndef BTL_OPENIB_SERVICE_H
#define BTL_OPENIB_SERVICE_H

#include "opal/mca/btl/openib/btl_openib.h"

/* Both run outside the gate. Stopping closes every link. Start returns 0 or a negative errno. */
int openib_service_start(void);
void openib_service_stop(void);

void openib_service_wake(void);

/* Something is unsent. It goes out soon even if the application makes no further call. */
static inline void openib_service_watch(enum openib_watch level)
{
    if (level > openib.watch_asked) {
        openib.watch_asked = level;
    }
    if (OPAL_UNLIKELY(level > openib.watch)) {
        openib.watch = level;
        openib_service_wake();
    }
}

#endif
