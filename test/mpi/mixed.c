/* Checked traffic of every kind, for as long as a fault test needs it. A byte that is wrong, lost
 * or doubled, or an atomic that is applied twice, ends the job. */
#include "test/mpi/collectives.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SLOT_BYTES   (256 * KIB)
#define BURST_LENGTH 100
#define THREADS      2

static const char usage[] =
    "Usage: mpirun -np 2-OR-MORE mixed SECONDS SEED [no-threads] [no-rma]\n"
    "Prints 'mixed: running' once all ranks have met, and 'mixed: passed' at the end.\n"
    "It ends early when a file named mixed.stop appears in the working folder.\n";

/* All ranks draw the same numbers, so they agree on each step without a word. */
struct stream {
    MPI_Comm comm;
    uint64_t dice;
    pthread_t thread;
};

/* Each rank exposes a counter, and a slot that only the previous rank writes. */
static MPI_Win window = MPI_WIN_NULL;
static int64_t increments;

static size_t draw_size(struct stream *stream, unsigned max_bits)
{
    uint64_t dice = next_random(&stream->dice);
    return dice / 64 % ((size_t) 1 << (dice % (max_bits + 1)));
}

static void burst_to_next(struct stream *stream)
{
    struct guarded out[BURST_LENGTH];
    MPI_Request requests[BURST_LENGTH];
    uint64_t key = next_random(&stream->dice);
    for (int i = 0; i < BURST_LENGTH; i++) {
        out[i] = guarded_new(draw_size(stream, i % 10 == 0 ? 15 : 8), i % 8);
        fill(out[i].data, out[i].bytes, key_of(key, world_rank, i));
        MPI_Isend(out[i].data, out[i].bytes, MPI_BYTE, next_rank(), 1, stream->comm, &requests[i]);
    }
    for (int i = 0; i < BURST_LENGTH; i++) {
        receive_checked(out[i].bytes, key_of(key, previous_rank(), i), previous_rank(), 1,
                        stream->comm);
    }
    MPI_Waitall(BURST_LENGTH, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST_LENGTH; i++) {
        guarded_free(&out[i]);
    }
}

static void *two_sided_round(void *argument)
{
    struct stream *stream = argument;
    uint64_t key = next_random(&stream->dice);
    exchange_with_all(draw_size(stream, 21), 2 + key % 30000, stream->comm);
    burst_to_next(stream);
    run_collective(key % COLLECTIVE_KINDS, draw_size(stream, 17), key, stream->comm);
    return NULL;
}

static void one_sided_round(struct stream *stream)
{
    const int64_t one = 1;
    int target = next_rank();
    size_t bytes = draw_size(stream, 18);
    uint64_t key = key_of(next_random(&stream->dice), world_rank, 0);
    struct guarded out = guarded_new(bytes, 1), in = guarded_new(bytes, 3);
    fill(out.data, bytes, key);
    MPI_Win_lock(key % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(out.data, bytes, MPI_BYTE, target, sizeof(one), bytes, MPI_BYTE, window);
    MPI_Win_flush(target, window);
    MPI_Get(in.data, bytes, MPI_BYTE, target, sizeof(one), bytes, MPI_BYTE, window);
    for (int i = 0; i < 4; i++, increments++) {
        int64_t before, after = increments + 1;
        if (i % 2 == 0) {
            MPI_Fetch_and_op(&one, &before, MPI_INT64_T, target, 0, MPI_SUM, window);
        } else {
            MPI_Compare_and_swap(&after, &increments, &before, MPI_INT64_T, target, 0, window);
        }
        MPI_Win_flush(target, window);
        EXPECT(before == increments, "a counter is %ld after %ld increments", before, increments);
    }
    MPI_Win_unlock(target, window);
    verify(in.data, bytes, key, "a put and a get");
    guarded_free(&in);
    guarded_free(&out);
}

static void one_round(struct stream *streams, int threads)
{
    for (int i = 1; i <= threads; i++) {
        EXPECT(pthread_create(&streams[i].thread, NULL, two_sided_round, &streams[i]) == 0,
               "cannot start a thread");
    }
    two_sided_round(&streams[0]);
    if (window != MPI_WIN_NULL) {
        one_sided_round(&streams[0]);
    }
    for (int i = 1; i <= threads; i++) {
        pthread_join(streams[i].thread, NULL);
    }
}

static bool all_go_on(double deadline)
{
    int go_on = world_rank == 0 && MPI_Wtime() < deadline && access("mixed.stop", F_OK) != 0;
    MPI_Bcast(&go_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return go_on;
}

static void close_stream(struct stream *stream)
{
    int doubled;
    MPI_Barrier(stream->comm);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, stream->comm, &doubled, MPI_STATUS_IGNORE);
    EXPECT(!doubled, "a message arrived that nobody expects");
    MPI_Comm_free(&stream->comm);
}

static long run(long seconds, long seed, int threads, bool with_rma)
{
    struct stream streams[1 + THREADS];
    void *memory = allocate(sizeof(int64_t) + SLOT_BYTES);
    long rounds = 0;
    for (int i = 0; i <= threads; i++) {
        streams[i].dice = key_of(seed, i, 0);
        MPI_Comm_dup(MPI_COMM_WORLD, &streams[i].comm);
    }
    if (with_rma) {
        MPI_Win_create(memory, sizeof(int64_t) + SLOT_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window);
    }
    exchange_with_all(8, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        printf("mixed: running\n");
    }
    double deadline = MPI_Wtime() + seconds;
    do {
        one_round(streams, threads);
        rounds++;
    } while (all_go_on(deadline));
    if (with_rma) {
        MPI_Win_free(&window);
        EXPECT(memcmp(memory, &increments, sizeof(increments)) == 0, "the counter ends up wrong");
    }
    for (int i = 0; i <= threads; i++) {
        close_stream(&streams[i]);
    }
    free(memory);
    return rounds;
}

int main(int argc, char **argv)
{
    long seconds = 0, seed = 0;
    bool with_threads = true, with_rma = true;
    bool valid = argc >= 3 && parse_number(argv[1], &seconds) && parse_number(argv[2], &seed);
    for (int i = 3; i < argc; i++) {
        if (strcmp(argv[i], "no-threads") == 0) {
            with_threads = false;
        } else if (strcmp(argv[i], "no-rma") == 0) {
            with_rma = false;
        } else {
            valid = false;
        }
    }
    if (!valid) {
        fputs(usage, stderr);
        return 2;
    }
    start_mpi(with_threads);
    long rounds = run(seconds, seed, with_threads ? THREADS : 0, with_rma);
    if (world_rank == 0) {
        printf("mixed: passed, %ld rounds\n", rounds);
    }
    MPI_Finalize();
    printf("rank %d passed\n", world_rank);
    return 0;
}
