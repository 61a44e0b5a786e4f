/* What a registration cache and pinned pages can get wrong. Only a kernel's RDMA stack pins. */
#include "test/mpi/scenarios.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGION          (512 * KIB)
#define HEAP_BLOCKS     64
#define HEAP_BLOCK_SIZE (100 * KIB)

static void start_ring(void *out, void *in, size_t bytes, MPI_Request requests[2])
{
    MPI_Irecv(in, bytes, MPI_BYTE, previous_rank(), 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, next_rank(), 0, MPI_COMM_WORLD, &requests[1]);
}

static void finish_ring(void *in, size_t bytes, long round, MPI_Request requests[2],
                        const char *what)
{
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    verify(in, bytes, key_of(previous_rank(), round, 0), what);
}

static void pass_round(void *out, void *in, size_t bytes, long round, const char *what)
{
    MPI_Request requests[2];
    fill(out, bytes, key_of(world_rank, round, 0));
    start_ring(out, in, bytes, requests);
    finish_ring(in, bytes, round, requests, what);
}

static unsigned char *map_pages(void *address, size_t bytes)
{
    void *pages = mmap(address, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    EXPECT(pages != MAP_FAILED, "mmap failed");
    return pages;
}

static const char *replace_pages(unsigned char *region, long round)
{
    switch (round % 4) {
    case 0:
        munmap(region, REGION);
        map_pages(region, REGION);
        return "after munmap";
    case 1:
        munmap(region + REGION / 2, 64 * KIB);
        map_pages(region + REGION / 2, 64 * KIB);
        return "after munmap of a part";
    case 2:
        madvise(region, REGION, MADV_DONTNEED);
        return "after MADV_DONTNEED";
    default:
        mremap(region, REGION, 4 * KIB, 0);
        map_pages(region + 4 * KIB, REGION - 4 * KIB);
        return "after mremap";
    }
}

static void send_read_only(unsigned char *in)
{
    MPI_Request requests[2];
    unsigned char *out = map_pages(NULL, REGION);
    fill(out, REGION, key_of(world_rank, 0, 0));
    mprotect(out, REGION, PROT_READ);
    start_ring(out, in, REGION, requests);
    finish_ring(in, REGION, 0, requests, "from read-only pages");
    munmap(out, REGION);
}

/* The blocks are small enough to come from the heap, and enough to reach its end. */
static void pass_through_heap(long round)
{
    unsigned char *blocks[HEAP_BLOCKS];
    for (int i = 0; i < HEAP_BLOCKS; i++) {
        blocks[i] = allocate(HEAP_BLOCK_SIZE);
    }
    pass_round(blocks[HEAP_BLOCKS - 1], blocks[HEAP_BLOCKS - 2], HEAP_BLOCK_SIZE, round,
               "after the heap shrank");
    for (int i = 0; i < HEAP_BLOCKS; i++) {
        free(blocks[i]);
    }
    malloc_trim(0);
}

void check_remap(long rounds)
{
    unsigned char *out = map_pages(NULL, REGION), *in = map_pages(NULL, REGION);
    pass_round(out, in, REGION, rounds, "fresh pages");
    for (long round = 0; round < rounds; round++) {
        replace_pages(out, round);
        pass_round(out, in, REGION, round, replace_pages(in, round));
    }
    /* malloc gives large blocks back to the kernel, and gets the same addresses again. */
    for (long round = 0; round < rounds; round++) {
        unsigned char *block = allocate(2 * REGION);
        pass_round(block, block + REGION, REGION, round, "after free");
        free(block);
    }
    for (long round = 0; round < rounds; round++) {
        pass_through_heap(round);
    }
    send_read_only(in);
    munmap(in, REGION);
    munmap(out, REGION);
}

/* The child lives on until the pipe is closed, so that its copy-on-write share does too. */
static pid_t fork_waiting_child(int *release)
{
    int ends[2];
    char byte;
    EXPECT(pipe(ends) == 0, "pipe failed");
    pid_t child = fork();
    EXPECT(child >= 0, "fork failed");
    if (child == 0) {
        close(ends[1]);
        _exit(read(ends[0], &byte, 1) == 0 ? 0 : 1);
    }
    close(ends[0]);
    *release = ends[1];
    return child;
}

static void run_commands(void)
{
    char line[16] = "";
    EXPECT(system("exit 0") == 0, "system() failed");
    FILE *output = popen("echo child", "r");
    EXPECT(output, "popen() failed");
    EXPECT(fgets(line, sizeof(line), output) && strcmp(line, "child\n") == 0 && pclose(output) == 0,
           "popen() gave '%s'", line);
}

void check_fork(long rounds)
{
    struct guarded out = guarded_new(REGION, 1), in = guarded_new(REGION, 3);
    for (long round = 0; round < 2 * rounds; round += 2) {
        MPI_Request requests[2];
        int release, status;
        fill(out.data, REGION, key_of(world_rank, round, 0));
        start_ring(out.data, in.data, REGION, requests);
        pid_t child = fork_waiting_child(&release);
        run_commands();
        finish_ring(in.data, REGION, round, requests, "in flight during fork");

        /* These writes would move this process to new pages, were the pinned ones shared. */
        memset(in.data, 0, REGION);
        pass_round(out.data, in.data, REGION, round + 1, "after fork");
        exchange_with_all(3000, 1, MPI_COMM_WORLD);
        close(release);
        EXPECT(waitpid(child, &status, 0) == child && status == 0, "the child ended badly");
    }
    guarded_free(&in);
    guarded_free(&out);
}

void check_unfreed(long kib)
{
    void *out, *in;
    MPI_Alloc_mem(kib * KIB, MPI_INFO_NULL, &out);
    MPI_Alloc_mem(kib * KIB, MPI_INFO_NULL, &in);
    pass_round(out, in, kib * KIB, 0, "MPI_Alloc_mem");
}
