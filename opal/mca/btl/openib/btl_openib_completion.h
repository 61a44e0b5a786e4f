/* Polling. It fills openib.inbox and openib.done and calls nothing above us, so any thread may. */
#ifndef BTL_OPENIB_COMPLETION_H
#define BTL_OPENIB_COMPLETION_H

#include "opal/mca/btl/openib/btl_openib_device.h"

#define OPENIB_POLL_BATCH 16

void openib_handle_completions(const struct ibv_wc *completions, int count);

/* Handles one batch, and counts it. */
static inline int openib_poll_device(struct openib_device *device)
{
    struct ibv_wc completions[OPENIB_POLL_BATCH];
    int count = device->cq ? ibv_poll_cq(device->cq, OPENIB_POLL_BATCH, completions) : 0;
    if (count <= 0) {
        return 0; /* a CQ that stays broken stalls its links, which the watchdog reports */
    }
    openib_handle_completions(completions, count);
    return count;
}

/* Each handles all that has completed. */
void openib_drain_device(struct openib_device *device);
void openib_drain(void);

#endif
