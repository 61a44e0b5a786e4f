/*
 * What the fabric's speed is compared with. It prints MPI's one-way microseconds, as a median like
 * perftest's typical latency, and the MiB/s of the fastest memcpy, like perftest's peak bandwidth.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BATCHES = 2001,
    MESSAGES = 20,
    COPIES = 1000,
    MIB = 1 << 20,
};

static double time_messages(int rank)
{
    char message[8] = "";
    double start = MPI_Wtime();
    for (int step = 0; step < MESSAGES; step++) {
        if (step % 2 == rank) {
            MPI_Send(message, sizeof(message), MPI_CHAR, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(message, sizeof(message), MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
    return (MPI_Wtime() - start) / MESSAGES;
}

static int ascending(const void *left, const void *right)
{
    double difference = *(const double *) left - *(const double *) right;
    return (difference > 0) - (difference < 0);
}

static double peak_copy_speed(void)
{
    static char from[MIB];
    static char to[MIB];
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    double peak = 0;
    memset(from, 1, sizeof(from));
    for (int i = 0; i < COPIES; i++) {
        double start = MPI_Wtime();
        copy(to, from, MIB);
        double speed = 1 / (MPI_Wtime() - start);
        peak = speed > peak ? speed : peak;
    }
    return peak;
}

int main(int argc, char **argv)
{
    static double times[BATCHES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < BATCHES; i++) {
        times[i] = time_messages(rank);
    }
    qsort(times, BATCHES, sizeof(times[0]), ascending);
    if (rank == 0) {
        printf("%.3f %.0f\n", times[BATCHES / 2] * 1e6, peak_copy_speed());
    }
    return MPI_Finalize();
}
