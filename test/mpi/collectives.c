#include "test/mpi/collectives.h"
#include "test/mpi/scenarios.h"

#include <stdlib.h>

static void broadcast(size_t bytes, uint64_t key, MPI_Comm comm)
{
    int root = key % world_size;
    struct guarded buffer = guarded_new(bytes, 1);
    if (world_rank == root) {
        fill(buffer.data, bytes, key);
    }
    MPI_Bcast(buffer.data, bytes, MPI_BYTE, root, comm);
    verify(buffer.data, bytes, key, "MPI_Bcast");
    guarded_free(&buffer);
}

static void all_reduce(size_t bytes, uint64_t key, MPI_Comm comm)
{
    size_t count = bytes / sizeof(uint64_t) + 1;
    uint64_t *values = allocate(count * sizeof(*values)), ranks = world_size;
    for (size_t i = 0; i < count; i++) {
        values[i] = (key + i) * (world_rank + 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_UINT64_T, MPI_SUM, comm);
    for (size_t i = 0; i < count; i++) {
        EXPECT(values[i] == (key + i) * (ranks * (ranks + 1) / 2),
               "MPI_Allreduce: element %zu of %zu is wrong", i, count);
    }
    free(values);
}

static void all_gather(size_t bytes, uint64_t key, MPI_Comm comm)
{
    struct guarded all = guarded_new(bytes * world_size, 3);
    MPI_Request request;
    fill(all.data + world_rank * bytes, bytes, key_of(key, world_rank, 0));
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data, bytes, MPI_BYTE, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int rank = 0; rank < world_size; rank++) {
        verify(all.data + rank * bytes, bytes, key_of(key, rank, 0), "MPI_Iallgather");
    }
    guarded_free(&all);
}

static void all_to_all(size_t bytes, uint64_t key, MPI_Comm comm)
{
    struct guarded out = guarded_new(bytes * world_size, 5), in = guarded_new(out.bytes, 7);
    for (int rank = 0; rank < world_size; rank++) {
        fill(out.data + rank * bytes, bytes, key_of(key, world_rank, rank));
    }
    MPI_Alltoall(out.data, bytes, MPI_BYTE, in.data, bytes, MPI_BYTE, comm);
    for (int rank = 0; rank < world_size; rank++) {
        verify(in.data + rank * bytes, bytes, key_of(key, rank, world_rank), "MPI_Alltoall");
    }
    guarded_free(&in);
    guarded_free(&out);
}

static void gather_and_scatter(size_t bytes, uint64_t key, MPI_Comm comm)
{
    int root = key % world_size;
    struct guarded all = guarded_new(bytes * world_size, 9), mine = guarded_new(bytes, 11);
    fill(mine.data, bytes, key_of(key, world_rank, 0));
    MPI_Gather(mine.data, bytes, MPI_BYTE, all.data, bytes, MPI_BYTE, root, comm);
    for (int rank = 0; rank < world_size && world_rank == root; rank++) {
        verify(all.data + rank * bytes, bytes, key_of(key, rank, 0), "MPI_Gather");
        fill(all.data + rank * bytes, bytes, key_of(key, rank, 1));
    }
    MPI_Scatter(all.data, bytes, MPI_BYTE, mine.data, bytes, MPI_BYTE, root, comm);
    verify(mine.data, bytes, key_of(key, world_rank, 1), "MPI_Scatter");
    guarded_free(&mine);
    guarded_free(&all);
}

void run_collective(unsigned kind, size_t bytes, uint64_t key, MPI_Comm comm)
{
    static void (*const kinds[COLLECTIVE_KINDS])(size_t, uint64_t, MPI_Comm) = {
        broadcast, all_reduce, all_gather, all_to_all, gather_and_scatter};
    kinds[kind](bytes, key, comm);
}

void check_collectives(long max_kib)
{
    for (size_t bytes = max_kib * KIB; bytes > 0; bytes /= 5) {
        for (unsigned kind = 0; kind < COLLECTIVE_KINDS; kind++) {
            run_collective(kind, bytes, key_of(bytes, kind, 0), MPI_COMM_WORLD);
        }
    }
}
