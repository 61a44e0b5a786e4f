/* Set-up, each kind of traffic, and teardown, in as few calls as may be. $CHECK_HOOK runs after
 * MPI_Finalize, so that a test can see what is left. */
#include "test/mpi/support.h"

#include <stdio.h>

static void add_one_everywhere(void)
{
    int64_t *counter, one = 1, before;
    MPI_Win window;
    MPI_Win_allocate(sizeof(*counter), sizeof(*counter), MPI_INFO_NULL, MPI_COMM_WORLD, &counter,
                     &window);
    *counter = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Fetch_and_op(&one, &before, MPI_INT64_T, rank, 0, MPI_SUM, window);
        MPI_Win_flush(rank, window);
    }
    MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(*counter == world_size, "the counter is %ld", (long) *counter);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    (void) argv;
    start_mpi(false);
    exchange_with_all(8, 1, MPI_COMM_WORLD);
    exchange_with_all(5 * KIB, 2, MPI_COMM_WORLD);
    exchange_with_all(3 * MIB, 3, MPI_COMM_WORLD);
    if (argc < 2) { /* any argument leaves the window out */
        add_one_everywhere();
    }
    MPI_Finalize();
    run_hook();
    printf("rank %d passed\n", world_rank);
    return 0;
}
