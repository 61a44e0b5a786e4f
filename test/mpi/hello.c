/* The small job of contrib/quickstart: ranks exchange a short and a long message, and check them.
 */
#include "test/mpi/support.h"

#include <stdio.h>

int main(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    start_mpi(false);
    MPI_Get_processor_name(host, &length);
    exchange_with_all(8, 0, MPI_COMM_WORLD);
    exchange_with_all(MIB, 1, MPI_COMM_WORLD);
    printf("Hello from rank %d of %d on %s: 8 bytes and 1 MiB came intact from each rank\n",
           world_rank, world_size, host);
    MPI_Finalize();
    printf("rank %d passed\n", world_rank);
    return 0;
}
