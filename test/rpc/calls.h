/* Calls to the program of support.h, on the host and port of the command line. */
#ifndef TEST_RPC_CALLS_H
#define TEST_RPC_CALLS_H

#include "test/rpc/support.h"

extern const struct timeval patience;

/* With the options of the command line. On failure, prints why and exits. */
CLIENT *connect_client(void);
CLIENT *connect_with(const struct rpc_rdma_options *options);

enum clnt_stat call_void(CLIENT *client, rpcproc_t procedure);
u_int call_for_number(CLIENT *client, rpcproc_t procedure);

/* These check the bytes of a call that succeeds. */
enum clnt_stat call_fetch(CLIENT *client, u_int size);
enum clnt_stat call_echo(CLIENT *client, size_t label_size, size_t body_size, bool direct);

struct rpc_rdma_stats stats_of(CLIENT *client);
int errno_of(CLIENT *client);

#endif
