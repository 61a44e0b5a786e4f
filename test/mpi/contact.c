/* The ways in which ranks first meet, and part. */
#include "test/mpi/scenarios.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define THREADS 4

static size_t size_in_round(long round)
{
    static const size_t sizes[] = {8, 70 * KIB + 1, 0, 300, 5000, 20 * KIB - 3};
    return sizes[round % COUNT_OF(sizes)];
}

/* Rank 0 has not named any sender when their connect requests arrive. */
void check_wildcard(long rounds)
{
    if (world_rank != 0) {
        for (long round = 0; round < rounds; round++) {
            send_checked(size_in_round(round), key_of(world_rank, round, 0), 0, 0, MPI_COMM_WORLD);
        }
        return;
    }
    long *seen = allocate(world_size * sizeof(*seen));
    struct guarded in = guarded_new(80 * KIB, 1);
    for (long left = rounds * (world_size - 1); left > 0; left--) {
        MPI_Status status;
        MPI_Recv(in.data, in.bytes, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        long round = seen[status.MPI_SOURCE]++;
        expect_length(&status, size_in_round(round));
        verify(in.data, size_in_round(round), key_of(status.MPI_SOURCE, round, 0), "any source");
    }
    guarded_free(&in);
    free(seen);
}

void check_crossed(long bytes)
{
    exchange_with_all(bytes, 0, MPI_COMM_WORLD);
    exchange_with_all(bytes, 1, MPI_COMM_WORLD);
}

/* Unlike a sleep, this stops the transport's own threads too. */
static void stop_process_for(long seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec when = {.it_value = {seconds, 1}, .it_interval = {1, 0}};
    timer_t timer;
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "cannot create a timer");
    timer_settime(timer, 0, &when, NULL);
    raise(SIGSTOP);
    timer_delete(timer);
}

void check_paused(long seconds)
{
    if (world_rank == world_size - 1) {
        stop_process_for(seconds);
    } else {
        sleep_ms(100);
    }
    check_crossed(1000);
}

/* A newcomer greets all earlier ranks, whose connections are long established by then. */
void check_late(long milliseconds)
{
    sleep_ms(world_rank * milliseconds);
    for (int peer = 0; peer < world_size; peer++) {
        size_t bytes = size_in_round(peer + world_rank);
        uint64_t out = key_of(world_rank, peer, 0), in = key_of(peer, world_rank, 0);
        if (peer < world_rank) {
            send_checked(bytes, out, peer, 0, MPI_COMM_WORLD);
            receive_checked(bytes, in, peer, 0, MPI_COMM_WORLD);
        } else if (peer > world_rank) {
            receive_checked(bytes, in, peer, 0, MPI_COMM_WORLD);
            send_checked(bytes, out, peer, 0, MPI_COMM_WORLD);
        }
    }
}

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    int index;
    long rounds;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_barrier_wait(worker->start);
    for (long round = 0; round < worker->rounds; round++) {
        exchange_with_all(size_in_round(round + worker->index), round * THREADS + worker->index,
                          MPI_COMM_WORLD);
    }
    return NULL;
}

void check_threads(long rounds)
{
    struct worker workers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.start = &start, .index = i, .rounds = rounds};
        EXPECT(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0,
               "cannot start a thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    pthread_barrier_destroy(&start);
}

/* Each rank's last act is a send, which is received when its sender is in MPI_Finalize. */
void check_stagger(long milliseconds)
{
    sleep_ms(world_rank * milliseconds);
    for (int peer = 0; peer < world_rank; peer++) {
        receive_checked(100, key_of(peer, world_rank, 0), peer, 0, MPI_COMM_WORLD);
    }
    for (int peer = world_rank + 1; peer < world_size; peer++) {
        send_checked(100, key_of(world_rank, peer, 0), peer, 0, MPI_COMM_WORLD);
    }
}
