/*
 * Times an all-to-all that is the job's first act, and a second one. Then rank 0 runs the hook,
 * while every connection is still up.
 *
 * In each pair the lower rank speaks first, so that no two connects cross; given the argument
 * "crossed", both speak at once.
 */
#include "test/mpi/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool crossed;

static void exchange_lower_first(int tag)
{
    MPI_Request *sends = allocate(world_size * sizeof(MPI_Request));
    int count = 0;
    int heard;
    MPI_Status status;

    for (int rank = world_rank + 1; rank < world_size; rank++) {
        MPI_Isend(&world_rank, 1, MPI_INT, rank, tag, MPI_COMM_WORLD, &sends[count++]);
    }
    for (int left = world_size - 1; left > 0; left--) {
        MPI_Recv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        EXPECT(heard == status.MPI_SOURCE, "rank %d sent %d", status.MPI_SOURCE, heard);
        if (heard < world_rank) {
            MPI_Isend(&world_rank, 1, MPI_INT, heard, tag, MPI_COMM_WORLD, &sends[count++]);
        }
    }
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    free(sends);
}

static double time_all_to_all(int tag)
{
    double started = MPI_Wtime();
    double longest;

    if (crossed) {
        exchange_with_all(sizeof(int), tag, MPI_COMM_WORLD);
    } else {
        exchange_lower_first(tag);
    }
    double own = MPI_Wtime() - started;
    MPI_Allreduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return longest;
}

int main(int argc, char **argv)
{
    crossed = argc > 1 && strcmp(argv[1], "crossed") == 0;
    start_mpi(false);
    double first = time_all_to_all(1);
    double second = time_all_to_all(2);
    if (world_rank == 0) {
        printf("wireup: first_ms=%.2f second_ms=%.2f\n", first * 1000, second * 1000);
        fflush(stdout);
        run_hook();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
