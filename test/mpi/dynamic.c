/* Jobs that come and go. After each round rank 0 runs the hook. */
#include "test/mpi/scenarios.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define CHILDREN 2

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder, "cannot list /proc/self/fd");
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

static void talk_and_part(MPI_Comm *other)
{
    exchange_with_all(40, 0, *other);
    exchange_with_all(200 * KIB + 1, 1, *other);
    MPI_Comm_disconnect(other);
}

/* Open MPI 4.1.4 cannot start a spawned job that spans hosts, whatever the transport. */
static MPI_Info on_last_ranks_host(void)
{
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int length;
    MPI_Info info;
    MPI_Get_processor_name(host, &length);
    MPI_Bcast(host, sizeof(host), MPI_CHAR, world_size - 1, MPI_COMM_WORLD);
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", host);
    return info;
}

static MPI_Comm spawn_children(char *port)
{
    char program[PATH_MAX] = "", *arguments[] = {"--child", port, NULL};
    MPI_Comm children;
    MPI_Info where = on_last_ranks_host();
    EXPECT(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0, "cannot find myself");
    MPI_Comm_spawn(program, arguments, CHILDREN, where, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&where);
    if (world_rank == 0) {
        printf("spawned %d ranks\n", CHILDREN);
    }
    return children;
}

void run_spawned_child(MPI_Comm parent, const char *port)
{
    if (port) {
        MPI_Comm_disconnect(&parent);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &parent);
    }
    exchange_with_all(40, 0, MPI_COMM_WORLD);
    talk_and_part(&parent);
}

static void spawn_once(void)
{
    MPI_Comm children = spawn_children(NULL);
    talk_and_part(&children);
}

static void connect_halves(const char *port)
{
    bool accepts = world_rank < world_size / 2;
    MPI_Comm half, other;
    MPI_Comm_split(MPI_COMM_WORLD, accepts, world_rank, &half);
    (accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, half, &other);
    talk_and_part(&other);
    MPI_Comm_free(&half);
}

static void accept_children(char *port)
{
    MPI_Comm children = spawn_children(port);
    MPI_Comm_disconnect(&children);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children);
    talk_and_part(&children);
}

static void connect_once(void)
{
    char ports[2][MPI_MAX_PORT_NAME] = {""};
    for (int i = 0; i < 2 && world_rank == 0; i++) {
        MPI_Open_port(MPI_INFO_NULL, ports[i]);
    }
    MPI_Bcast(ports, sizeof(ports), MPI_CHAR, 0, MPI_COMM_WORLD);
    connect_halves(ports[0]);
    accept_children(ports[1]);
    for (int i = 0; i < 2 && world_rank == 0; i++) {
        MPI_Close_port(ports[i]);
    }
}

static void repeat(void (*one_round)(void), long rounds)
{
    int first = 0;
    for (long round = 0; round < rounds; round++) {
        one_round();
        exchange_with_all(20 * KIB, 2, MPI_COMM_WORLD);
        if (world_rank == 0) {
            run_hook();
        }
        /* The last round's children may still be leaving. */
        int now = count_descriptors();
        first = round == 0 ? now : first;
        EXPECT(now <= first + CHILDREN, "%d descriptors after the first round, %d after round %ld",
               first, now, round + 1);
    }
}

void check_spawn(long rounds)
{
    repeat(spawn_once, rounds);
}

void check_connect(long rounds)
{
    repeat(connect_once, rounds);
}
