/*
 * The rank that created an XRC receive QP finishes or stops while others go on. Run it with
 * "--mca async_mpi_finalize 1", rank 0 on one host and ranks 1 to 3 on another.
 *
 *   parting held   rank 2 has opened the QP by then, so it lives on, and rank 3 opens it later
 *   parting gone   rank 2 is stopped with the request to open it unread, so it must say NOT_READY
 *   parting full   as "held", but first rank 1 is stopped, and sent far more than it has room for
 */
#include "test/mpi/support.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SENDER,
    FOUNDER,
    SIBLING,
    LATECOMER,
    RANKS,
    FLOOD = 5000
};

static void converse(int with, int round)
{
    size_t bytes = round % 2 ? 100 : 300 * KIB;

    if (world_rank == SENDER) {
        send_checked(bytes, key_of(with, round, 0), with, round, MPI_COMM_WORLD);
        receive_checked(bytes, key_of(with, round, 1), with, round, MPI_COMM_WORLD);
    } else if (world_rank == with) {
        receive_checked(bytes, key_of(with, round, 0), SENDER, round, MPI_COMM_WORLD);
        send_checked(bytes, key_of(with, round, 1), SENDER, round, MPI_COMM_WORLD);
    }
}

static bool is_stopped(pid_t pid)
{
    char path[64];
    char line[512] = "";

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof(line), file), "cannot read %s", path);
    fclose(file);
    return strstr(line, ") T ") != NULL;
}

static void await_stop(pid_t pid)
{
    while (!is_stopped(pid)) {
        sleep_ms(1);
    }
}

static void converse_past_stopped_founder(void)
{
    static MPI_Request requests[FLOOD];
    static char bytes[4 * KIB];
    int pid = getpid();

    if (world_rank == FOUNDER) {
        MPI_Ssend(&pid, 1, MPI_INT, SENDER, 0, MPI_COMM_WORLD);
        raise(SIGSTOP);
        for (int i = 0; i < FLOOD; i++) {
            receive_checked(sizeof(bytes), 1, SENDER, 0, MPI_COMM_WORLD);
        }
    } else if (world_rank == SENDER) {
        MPI_Recv(&pid, 1, MPI_INT, FOUNDER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        await_stop(pid);
        fill(bytes, sizeof(bytes), 1);
        for (int i = 0; i < FLOOD; i++) {
            MPI_Isend(bytes, sizeof(bytes), MPI_BYTE, FOUNDER, 0, MPI_COMM_WORLD, &requests[i]);
        }
    }
    for (int round = 10; round < 30; round++) {
        converse(SIBLING, round);
    }
    if (world_rank == SENDER) {
        kill(pid, SIGCONT);
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    }
    converse(FOUNDER, 2);
}

static void see_founder_off(void)
{
    raise_flag("dismissed", FOUNDER, 0);
    await_flag("finished", FOUNDER, 0);
}

/* Its process id goes by way of the founder, so that the sender has not yet contacted it. */
static void contact_stopped_sibling(void)
{
    int pid = getpid();

    if (world_rank == SIBLING) {
        MPI_Ssend(&pid, 1, MPI_INT, FOUNDER, 0, MPI_COMM_WORLD);
        raise(SIGSTOP);
        MPI_Recv(&pid, 1, MPI_INT, SENDER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(pid == getpid(), "the first message is wrong");
    } else if (world_rank == FOUNDER) {
        MPI_Recv(&pid, 1, MPI_INT, SIBLING, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ssend(&pid, 1, MPI_INT, SENDER, 0, MPI_COMM_WORLD);
    } else if (world_rank == SENDER) {
        MPI_Request request;
        MPI_Recv(&pid, 1, MPI_INT, FOUNDER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        await_stop(pid);
        MPI_Isend(&pid, 1, MPI_INT, SIBLING, 0, MPI_COMM_WORLD, &request);
        run_hook(); /* which waits until the request has left */
        see_founder_off();
        kill(pid, SIGCONT);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void finish_when_dismissed(void)
{
    await_flag("dismissed", FOUNDER, 0);
    MPI_Finalize();
    raise_flag("finished", FOUNDER, 0);
}

int main(int argc, char **argv)
{
    start_mpi(false);
    EXPECT(argc == 2 && world_size == RANKS, "usage: mpirun -np 4 parting held|gone|full");
    bool held = strcmp(argv[1], "gone") != 0;

    converse(FOUNDER, 1);
    if (strcmp(argv[1], "full") == 0) {
        converse_past_stopped_founder();
    } else if (held) {
        converse(SIBLING, 1);
    } else {
        contact_stopped_sibling();
    }
    if (world_rank == FOUNDER) {
        finish_when_dismissed();
        return 0;
    }
    if (world_rank == SENDER && held) {
        see_founder_off();
    }
    for (int round = 2; round < 10; round++) {
        converse(SIBLING, round);
        converse(LATECOMER, round);
    }
    if (world_rank == SENDER) {
        for (int rank = SIBLING; rank < RANKS; rank++) {
            raise_flag("dismissed", rank, 0);
        }
    } else {
        await_flag("dismissed", world_rank, 0);
    }
    printf("rank %d passed\n", world_rank);
    return MPI_Finalize();
}
