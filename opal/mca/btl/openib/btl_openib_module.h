/* The BTL module's life. All of this runs outside the gate. */
#ifndef BTL_OPENIB_MODULE_H
#define BTL_OPENIB_MODULE_H

#include "opal/mca/btl/openib/btl_openib.h"

/* Frees all that the component holds. Harmless at any stage, and twice. */
void openib_shut_down(void);

/* Lets the peers in other jobs have all that we sent, and tells them that we leave. Within a job,
 * the fence in MPI_Finalize has done both. */
void openib_say_goodbye(void);

/* Writes the lines of btl_openib_report. */
void openib_report(void);

/* The first steps of starting, which verbena-info takes too. Each posts a message if it fails. */
bool openib_choose_ports(void);
bool openib_enough_lockable_memory(void);

#endif
