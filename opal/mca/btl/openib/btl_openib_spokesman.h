/*
 * Choosing the one rank that shows a message which many have at once.
 *
 * opal_show_help would pass the text to mpirun, which shows one of each topic. But on Open MPI 4.1
 * with PMIx 4.2 that road garbles or drops one message in a few. So the chosen rank has the text
 * rendered, and writes it to its own stderr.
 */
#ifndef BTL_OPENIB_SPOKESMAN_H
#define BTL_OPENIB_SPOKESMAN_H

#include <stdbool.h>

/* True for one of the ranks that ask, and for any that cannot find out. Runs outside the
 * gate, on an application thread, for a few seconds at most. */
bool openib_is_spokesman(const char *topic, long occasion);

#endif
