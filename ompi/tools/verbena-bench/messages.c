/* Latency, bandwidth and message rate between the pair. */
#include <mpi.h>
#include <stdlib.h>

#include "bench.h"

#define WINDOW    64
#define MIB       (1 << 20)
#define RATE_SIZE 8
/* Fewer large messages are in flight, so that a slow link still finishes a batch soon. */
#define BYTES_IN_FLIGHT (16 * MIB)
/* Past this, messages in flight share buffers, as in perftest and the OSU benchmarks: otherwise the
 * figure would be the memory's and not the link's. */
#define BUFFER_BYTES MIB

struct exchange {
    const struct bench *bench;
    const char *test;
    size_t size;
    int window;
    int slots;
    bool both_ways;
    char *sent;
    char *received;
};

static int clamp_count(size_t budget, size_t size, int least, int most)
{
    size_t count = size > 0 ? budget / size : budget;

    if (count < (size_t) least) {
        return least;
    }
    return count > (size_t) most ? most : (int) count;
}

static void prepare(void *context, uint64_t seed)
{
    const struct exchange *x = context;

    if (x->both_ways || x->bench->rank == 0) {
        bench_fill(x->sent, x->slots * x->size, seed);
    }
}

static void verify(void *context, uint64_t seed)
{
    const struct exchange *x = context;

    if (x->both_ways || x->bench->rank != 0) {
        bench_verify(x->received, x->slots * x->size, seed, x->test);
    }
}

static void ping_pong(void *context, long count)
{
    const struct exchange *x = context;
    int other = x->bench->other, size = (int) x->size;
    bool leads = x->bench->rank == 0;

    for (long i = 0; i < count; i++) {
        if (leads) {
            MPI_Send(x->sent, size, MPI_BYTE, other, TAG_DATA, MPI_COMM_WORLD);
        }
        MPI_Recv(x->received, size, MPI_BYTE, other, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!leads) {
            MPI_Send(x->sent, size, MPI_BYTE, other, TAG_DATA, MPI_COMM_WORLD);
        }
    }
}

static void send_window(const struct exchange *x)
{
    MPI_Request requests[WINDOW];

    for (int i = 0, slot = 0; i < x->window; i++, slot = slot + 1 < x->slots ? slot + 1 : 0) {
        MPI_Isend(x->sent + slot * x->size, (int) x->size, MPI_BYTE, x->bench->other, TAG_DATA,
                  MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(x->window, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, x->bench->other, TAG_ACK, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void receive_window(const struct exchange *x)
{
    MPI_Request requests[WINDOW];

    for (int i = 0, slot = 0; i < x->window; i++, slot = slot + 1 < x->slots ? slot + 1 : 0) {
        MPI_Irecv(x->received + slot * x->size, (int) x->size, MPI_BYTE, x->bench->other, TAG_DATA,
                  MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(x->window, requests, MPI_STATUSES_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, x->bench->other, TAG_ACK, MPI_COMM_WORLD);
}

static void stream(void *context, long count)
{
    const struct exchange *x = context;

    for (long i = 0; i < count; i++) {
        if (x->bench->rank == 0) {
            send_window(x);
        } else {
            receive_window(x);
        }
    }
}

/* Returns the seconds for one message. */
static double time_exchange(struct exchange *x)
{
    struct bench_operation operation = {prepare, x->both_ways ? ping_pong : stream, verify, x};
    double seconds;

    x->sent = bench_allocate(x->slots * x->size);
    x->received = bench_allocate(x->slots * x->size);
    seconds = bench_time(x->bench, &operation);
    free(x->received);
    free(x->sent);
    return seconds / (x->both_ways ? 2 : x->window);
}

static double time_stream(const struct bench *bench, const char *test, size_t size)
{
    struct exchange x = {.bench = bench, .test = test, .size = size};

    x.window = clamp_count(BYTES_IN_FLIGHT, size, 2, WINDOW);
    x.slots = clamp_count(BUFFER_BYTES, size, 1, x.window);
    return time_exchange(&x);
}

void bench_latency(struct bench *bench)
{
    for (int i = 0; bench->other >= 0 && i < bench->options.size_count; i++) {
        struct exchange x = {.bench = bench,
                             .test = "latency",
                             .size = bench->options.sizes[i],
                             .slots = 1,
                             .both_ways = true};

        bench_output(bench, x.test, x.size, time_exchange(&x) * 1e6, "us");
    }
}

void bench_bandwidth(struct bench *bench)
{
    for (int i = 0; bench->other >= 0 && i < bench->options.size_count; i++) {
        size_t size = bench->options.sizes[i];

        bench_output(bench, "bandwidth", size, size / time_stream(bench, "bandwidth", size) / MIB,
                     "MiB/s");
    }
}

void bench_rate(struct bench *bench)
{
    if (bench->other >= 0) {
        bench_output(bench, "rate", RATE_SIZE, 1 / time_stream(bench, "rate", RATE_SIZE),
                     "messages/s");
    }
}
