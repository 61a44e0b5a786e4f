/* What connections cost: the time to make them, and the memory that they hold. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* A barrier would make the connection, so rank 0 just waits until its partner must be receiving. */
#define SETTLING_SECONDS 0.3

void bench_first_message(struct bench *bench)
{
    uint64_t word;
    double start;

    if (bench->rank == 0) {
        bench_fill(&word, sizeof(word), 1);
        bench_sleep(SETTLING_SECONDS);
        start = MPI_Wtime();
        MPI_Send(&word, sizeof(word), MPI_BYTE, bench->other, TAG_DATA, MPI_COMM_WORLD);
        MPI_Recv(&word, sizeof(word), MPI_BYTE, bench->other, TAG_DATA, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        bench_output(bench, "first", sizeof(word), (MPI_Wtime() - start) * 1e3, "ms");
        bench_verify(&word, sizeof(word), 2, "first");
    } else if (bench->other >= 0) {
        MPI_Recv(&word, sizeof(word), MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        bench_verify(&word, sizeof(word), 1, "first");
        bench_fill(&word, sizeof(word), 2);
        MPI_Send(&word, sizeof(word), MPI_BYTE, 0, TAG_DATA, MPI_COMM_WORLD);
    }
}

static double largest(double value)
{
    double result = 0;

    MPI_Reduce(&value, &result, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    return result;
}

/* Not MPI_Alltoall, which relays small blocks and so leaves most pairs unconnected. */
void bench_wireup(struct bench *bench)
{
    int ranks = bench->ranks, posted = 0;
    uint64_t own, *words = bench_allocate(ranks * sizeof(*words));
    MPI_Request *requests = bench_allocate(2 * ranks * sizeof(*requests));
    double start, elapsed;

    /* MPI_Init leaves the ranks in step without connecting them; other tests do not. */
    if (bench->tests_done > 0) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    start = MPI_Wtime();
    bench_fill(&own, sizeof(own), bench->rank);
    for (int distance = 1; distance < ranks; distance++) {
        int from = (bench->rank + ranks - distance) % ranks, to = (bench->rank + distance) % ranks;

        MPI_Irecv(&words[from], sizeof(own), MPI_BYTE, from, TAG_WIREUP, MPI_COMM_WORLD,
                  &requests[posted++]);
        MPI_Isend(&own, sizeof(own), MPI_BYTE, to, TAG_WIREUP, MPI_COMM_WORLD, &requests[posted++]);
    }
    MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
    elapsed = MPI_Wtime() - start;
    for (int from = 0; from < ranks; from++) {
        if (from != bench->rank) {
            bench_verify(&words[from], sizeof(own), from, "wireup");
        }
    }
    free(requests);
    free(words);
    bench_output(bench, "wireup", sizeof(own), largest(elapsed) * 1e3, "ms");
}

/* Returns a line of /proc/self/status in KiB, or -1 where the system has none. */
static double status_kib(const char *key)
{
    FILE *file = fopen("/proc/self/status", "r");
    char line[256];
    double kib = -1;

    if (file == NULL) {
        return -1;
    }
    while (fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, key, strlen(key)) == 0) {
            kib = strtod(line + strlen(key), NULL);
        }
    }
    fclose(file);
    return kib;
}

void bench_memory(struct bench *bench)
{
    double pinned = status_kib("VmPin:"), anonymous = status_kib("RssAnon:");

    pinned = largest(pinned);
    anonymous = largest(anonymous);
    if (pinned >= 0) {
        bench_output(bench, "pinned", 0, pinned, "KiB");
    }
    if (anonymous >= 0) {
        bench_output(bench, "private", 0, anonymous, "KiB");
    }
}
