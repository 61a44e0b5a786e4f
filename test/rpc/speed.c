/* Usage: speed HOST PORT calls tcp_port=PORT [rounds=N] [ms=N] [OPTION=VALUE...]
 * Times the same calls over RDMA and over libtirpc's TCP, in turns, and prints the medians. */
#include <netdb.h>
#include <netinet/tcp.h>

#include "opal/mca/common/kit/clock.h"
#include "test/rpc/calls.h"

#define MAX_ROUNDS 99

static CLIENT *connect_tcp(void)
{
    struct addrinfo *address, hints = {.ai_socktype = SOCK_STREAM};
    CHECK(getaddrinfo(test_host, setting_text("tcp_port"), &hints, &address) == 0);
    int fd = socket(address->ai_family, SOCK_STREAM, 0), yes = 1;
    CHECK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes)) == 0);
    struct netbuf where = {address->ai_addrlen, address->ai_addrlen, address->ai_addr};
    CLIENT *client = clnt_vc_create(fd, &where, TEST_PROGRAM, TEST_VERSION, 256 * 1024, 256 * 1024);
    freeaddrinfo(address);
    CHECK(client);
    return client;
}

static double microseconds_per_call(CLIENT *client, rpcproc_t procedure, struct blob blob)
{
    bool sends = procedure == PROC_STORE;
    u_int number = blob.length;
    uint64_t start = kit_now_us(), end = start + setting("ms", 300) * UINT64_C(1000), calls = 0;
    for (; kit_now_us() < end; calls++) {
        CHECK((procedure == PROC_NULL
                   ? call_void(client, PROC_NULL)
                   : clnt_call(client, procedure, sends ? XDRPROC(xdr_blob) : XDRPROC(xdr_u_int),
                               sends ? (void *) &blob : &number,
                               sends ? XDRPROC(xdr_u_int) : XDRPROC(xdr_blob),
                               sends ? (void *) &number : &blob, patience)) == RPC_SUCCESS);
    }
    return (double) (kit_now_us() - start) / (double) calls;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *) a > *(const double *) b) -
           (*(const double *) a < *(const double *) b);
}

static void measure(CLIENT *clients[2], const char *name, rpcproc_t procedure, size_t size)
{
    double times[2][MAX_ROUNDS];
    unsigned rounds = setting("rounds", 5);
    struct blob blob = pattern(size, 0);
    CHECK(rounds > 0 && rounds <= MAX_ROUNDS);
    for (unsigned i = 0; i < 2 * rounds; i++) {
        times[i % 2][i / 2] = microseconds_per_call(clients[i % 2], procedure, blob);
    }
    printf("%-6s %8zu", name, size);
    for (int i = 0; i < 2; i++) {
        qsort(times[i], rounds, sizeof(double), compare);
        double median = times[i][rounds / 2];
        printf(" %10.1f %10.1f", median, (double) size / median * 1e6 / (1 << 20));
    }
    printf("\n");
    free(blob.bytes);
}

static void calls(void)
{
    CLIENT *clients[] = {connect_client(), connect_tcp()};
    printf("%-6s %8s %10s %10s %10s %10s\n", "call", "bytes", "RDMA us", "MiB/s", "TCP us",
           "MiB/s");
    measure(clients, "null", PROC_NULL, 0);
    const size_t sizes[] = {2048, 65536, 1048576};
    for (int i = 0; i < 3; i++) {
        measure(clients, "fetch", PROC_FETCH, sizes[i]);
        measure(clients, "store", PROC_STORE, sizes[i]);
    }
    clnt_destroy(clients[0]);
    clnt_destroy(clients[1]);
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"calls", calls}, {NULL, NULL}};
    return run_scenarios(argc, argv, table);
}
