#ifndef RPCRDMA_OPTIONS_H
#define RPCRDMA_OPTIONS_H

#include <stdbool.h>

#include "contrib/rpcrdma/include/verbena/rpc_rdma.h"
#include "contrib/rpcrdma/transport/problem.h"

#define OPTIONS_MAX_MESSAGE (1U << 30)

/* Copies `given`, which may be NULL, fills in the defaults and checks the ranges. */
int options_complete(const struct rpc_rdma_options *given, bool server,
                     struct rpc_rdma_options *options, struct problem *problem);

#endif
