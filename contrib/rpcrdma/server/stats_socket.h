/* A UNIX socket that gives whoever connects one line of statistics for each connection. */
#ifndef RPCRDMA_STATS_SOCKET_H
#define RPCRDMA_STATS_SOCKET_H

#include "contrib/rpcrdma/server/server.h"

/* Both while the control thread is not running. Closing is harmless if it was never opened. */
int stats_socket_open(struct server *server, const char *path, struct problem *problem);
void stats_socket_close(struct server *server);

#endif
