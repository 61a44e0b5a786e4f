/* What devices report to the service thread. */
#ifndef BTL_OPENIB_EVENTS_H
#define BTL_OPENIB_EVENTS_H

#include "opal/mca/btl/openib/btl_openib_device.h"

/* For a readable async_fd. */
void openib_events_async(struct openib_device *device);

/* For a readable completion channel: an error, or a message that must not wait for the
 * application. */
void openib_events_completion(struct openib_device *device, bool application_away);

/* Asks for the next completion event on every device, then handles what has completed. */
void openib_events_arm(void);

void openib_events_stop(void);

#endif
