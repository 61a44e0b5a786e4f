#include "test/rpc/calls.h"

#include <stdatomic.h>

#define GUARD 0x5a

const struct timeval patience = {.tv_sec = 100};

CLIENT *connect_with(const struct rpc_rdma_options *options)
{
    CLIENT *client = clnt_rdma_create(test_host, test_port, TEST_PROGRAM, TEST_VERSION, options);
    if (!client) {
        fprintf(stderr, "%s\n%s\n", clnt_spcreateerror(test_host), rpc_rdma_last_error());
        exit(1);
    }
    return client;
}

CLIENT *connect_client(void)
{
    struct rpc_rdma_options options = settings_as_options();
    return connect_with(&options);
}

enum clnt_stat call_void(CLIENT *client, rpcproc_t procedure)
{
    return clnt_call(client, procedure, XDRPROC(xdr_void), NULL, XDRPROC(xdr_void), NULL, patience);
}

u_int call_for_number(CLIENT *client, rpcproc_t procedure)
{
    u_int number = 0;
    CHECK(clnt_call(client, procedure, XDRPROC(xdr_void), NULL, XDRPROC(xdr_u_int), &number,
                    patience) == RPC_SUCCESS);
    return number;
}

enum clnt_stat call_fetch(CLIENT *client, u_int size)
{
    struct blob blob = {0};
    enum clnt_stat status = clnt_call(client, PROC_FETCH, XDRPROC(xdr_u_int), &size,
                                      XDRPROC(xdr_blob), &blob, patience);
    CHECK(status != RPC_SUCCESS || (blob.length == size && is_pattern(blob.bytes, size, 0)));
    CHECK(clnt_freeres(client, XDRPROC(xdr_blob), &blob));
    return status;
}

enum clnt_stat call_echo(CLIENT *client, size_t label_size, size_t body_size, bool direct)
{
    static atomic_uint calls;
    unsigned seed = atomic_fetch_add(&calls, 2);
    struct parcel sent = {pattern(label_size, seed), pattern(body_size, seed + 1), seed};
    struct parcel echoed = {.body.bytes = malloc(body_size + 8)};
    CHECK(echoed.body.bytes);
    memset(echoed.body.bytes, GUARD, body_size + 8);
    struct rpc_rdma_direct places = {sent.body.bytes, echoed.body.bytes, body_size + 8};
    enum clnt_stat status =
        clnt_rdma_call_direct(client, PROC_ECHO, XDRPROC(xdr_parcel), &sent, XDRPROC(xdr_parcel),
                              &echoed, patience, direct ? &places : NULL);
    if (status == RPC_SUCCESS) {
        CHECK(echoed.label.length == label_size && echoed.body.length == body_size);
        CHECK(is_pattern(echoed.label.bytes, label_size, seed));
        CHECK(memcmp(echoed.body.bytes, sent.body.bytes, body_size) == 0);
        CHECK(echoed.trailer == seed);
        CHECK(echoed.body.bytes[body_size] == GUARD); /* not even padding is written */
    }
    xdr_free(XDRPROC(xdr_parcel), &sent);
    xdr_free(XDRPROC(xdr_parcel), &echoed);
    return status;
}

struct rpc_rdma_stats stats_of(CLIENT *client)
{
    struct rpc_rdma_stats stats;
    CHECK(clnt_rdma_stats(client, &stats) == 0);
    return stats;
}

int errno_of(CLIENT *client)
{
    struct rpc_err error;
    clnt_geterr(client, &error);
    return error.re_errno;
}
