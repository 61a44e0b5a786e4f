/* Peers that have contacted us, and whose own copy of their modex data has not arrived. */
#ifndef HOST_STRANGERS_H
#define HOST_STRANGERS_H

#include "opal/mca/common/verbena/engine/engine.h"

/* Asks the launcher for the data of those in our own job. For an application thread. */
void strangers_meet(struct verbena_engine *engine);

#endif
