/* Preloaded into verbena-bench, this spoils the data of the operation named in $CORRUPT. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool chosen(const char *operation)
{
    const char *wanted = getenv("CORRUPT");

    return wanted != NULL && strcmp(wanted, operation) == 0;
}

int MPI_Recv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
             MPI_Status *status)
{
    int result = PMPI_Recv(buf, count, datatype, source, tag, comm, status);

    if (chosen("recv") && datatype == MPI_BYTE && count > 0) {
        ((char *) buf)[count - 1] ^= 1;
    }
    return result;
}

/* The last byte never arrives. */
int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    return PMPI_Isend(buf, count - (chosen("isend") ? 1 : 0), datatype, dest, tag, comm, request);
}

int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
            int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype,
            MPI_Win win)
{
    return PMPI_Put(origin_addr, origin_count, origin_datatype,
                    chosen("put") ? MPI_PROC_NULL : target_rank, target_disp, target_count,
                    target_datatype, win);
}

int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype, int target_rank,
            MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype, MPI_Win win)
{
    return PMPI_Get(origin_addr, origin_count, origin_datatype,
                    chosen("get") ? MPI_PROC_NULL : target_rank, target_disp, target_count,
                    target_datatype, win);
}

int MPI_Fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                     int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    static const uint64_t two = 2;

    return PMPI_Fetch_and_op(chosen("atomic") ? &two : origin_addr, result_addr, datatype,
                             target_rank, target_disp, op, win);
}
