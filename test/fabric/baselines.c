/* What the fabric's speed is compared with: prints MPI's one-way microseconds and memcpy's MiB/s.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum {
    ROUND_TRIPS = 200000,
    COPIES = 3000,
    MIB = 1 << 20,
};

static double latency(int rank)
{
    char message[8] = "";
    double start = MPI_Wtime();
    for (int step = 0; step < 2 * ROUND_TRIPS; step++) {
        if (step % 2 == rank) {
            MPI_Send(message, sizeof(message), MPI_CHAR, !rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(message, sizeof(message), MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
    return (MPI_Wtime() - start) * 1e6 / (2 * ROUND_TRIPS);
}

static double copy_speed(void)
{
    static char from[MIB];
    static char to[MIB];
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    memset(from, 1, sizeof(from));
    copy(to, from, MIB);
    double start = MPI_Wtime();
    for (int i = 0; i < COPIES; i++) {
        copy(to, from, MIB);
    }
    return COPIES / (MPI_Wtime() - start);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double one_way = latency(rank);
    if (rank == 0) {
        printf("%.3f %.0f\n", one_way, copy_speed());
    }
    return MPI_Finalize();
}
