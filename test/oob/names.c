/* Publishes a name and looks it up, which takes mpirun to its name server. Or, given any argument,
 * lets the last rank call MPI_Abort while the others wait. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        if (rank == size - 1) {
            MPI_Abort(MPI_COMM_WORLD, 9);
        }
        pause();
    }
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Publish_name("service", MPI_INFO_NULL, "here");
    MPI_Lookup_name("service", MPI_INFO_NULL, port);
    MPI_Finalize();
    return strcmp(port, "here") != 0;
}
