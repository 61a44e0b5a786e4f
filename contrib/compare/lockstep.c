/* Two ranks pass a word back and forth under callgrind, which counts only inside MPI_Send and
 * MPI_Recv. They take turns through a shared file, so a message has arrived before its receive
 * begins, and no polling that depends on timing is counted. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

/* Long enough for any transport to have connected and set up its fast path. */
#define WARM_UP 256

static atomic_long *map_turn(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    void *turn = MAP_FAILED;

    if (fd >= 0 && ftruncate(fd, sizeof(atomic_long)) == 0) {
        turn = mmap(NULL, sizeof(atomic_long), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    if (turn == MAP_FAILED) {
        perror(path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    close(fd);
    return turn;
}

static void pass(int rank, long number)
{
    long word = number;

    CALLGRIND_TOGGLE_COLLECT;
    if (number % 2 == rank) {
        MPI_Send(&word, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD);
    } else {
        word = -1;
        MPI_Recv(&word, 1, MPI_LONG, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CALLGRIND_TOGGLE_COLLECT;
    if (word != number) {
        fprintf(stderr, "lockstep: message %ld arrived as %ld\n", number, word);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    atomic_long *sent;
    long messages;
    int rank;

    if (argc != 3) {
        fputs("Usage: mpirun -np 2 lockstep NEW-FILE ROUND-TRIPS\n", stderr);
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sent = map_turn(argv[1]);
    messages = 2 * strtol(argv[2], NULL, 10);

    for (long number = 0; number < WARM_UP; number++) {
        pass(rank, number);
    }
    CALLGRIND_START_INSTRUMENTATION;
    for (long number = 0; number < messages; number++) {
        while (number % 2 != rank && atomic_load(sent) <= number) {
            sched_yield();
        }
        pass(rank, number);
        if (number % 2 == rank) {
            atomic_store(sent, number + 1);
        }
    }
    CALLGRIND_STOP_INSTRUMENTATION;
    MPI_Finalize();
    return 0;
}
