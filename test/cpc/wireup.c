/*
 * Times an all-to-all that is the job's first act, and a second one. Then rank 0 runs the hook,
 * while every connection is still up.
 */
#include "test/mpi/support.h"

#include <stdio.h>

static double time_all_to_all(int tag)
{
    double started = MPI_Wtime();
    double longest;

    exchange_with_all(8, tag, MPI_COMM_WORLD);
    double own = MPI_Wtime() - started;
    MPI_Allreduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return longest;
}

int main(void)
{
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
