#include "contrib/fabric/model/cluster.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "contrib/fabric/model/heap.h"

/* Tells a library from one build that it has met the launcher of another. */
#define LAYOUT (UINT64_C(0x5646414200000000) | sizeof(struct cluster))

struct cluster *cluster;
int self_host;
const char *cluster_dir = CLUSTER_DIR;

static void note_pid(void)
{
    self_pid = getpid();
}

static int map_state(int flags)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/state", cluster_dir);
    int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
    if (fd < 0) {
        return errno;
    }
    void *base = MAP_FAILED;
    if (!(flags & O_CREAT) || ftruncate(fd, HEAP_END) == 0) {
        base = mmap(NULL, HEAP_END, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    }
    int error = base == MAP_FAILED ? errno : 0;
    close(fd);
    if (error) {
        return error;
    }
    madvise(base, HEAP_END, MADV_DONTDUMP);
    note_pid();
    pthread_atfork(NULL, NULL, note_pid);
    cluster = base;
    return 0;
}

int cluster_create(const char *dir)
{
    cluster_dir = dir;
    int error = map_state(O_CREAT | O_EXCL);
    if (error) {
        return error;
    }
    cluster->layout = LAYOUT;
    cluster->supervisor = self_pid;
    cluster->topology_version = 1;
    cluster->heap.top = sizeof(*cluster);
    cluster->cm_deadline = NEVER;
    cluster->delayed_deadline = NEVER;
    cluster->repair_deadline = NEVER;
    return 0;
}

static int attach(void)
{
    char number[16] = "";
    if (readlink(HOST_DIR "/host", number, sizeof(number) - 1) < 0) {
        return errno;
    }
    self_host = atoi(number);
    int error = map_state(0);
    if (error) {
        return error;
    }
    if (cluster->layout != LAYOUT) {
        munmap(cluster, HEAP_END);
        cluster = NULL;
        return EPROTO;
    }
    /* Under Yama this opens our memory to the supervisor's descendants; elsewhere it fails. */
    prctl(PR_SET_PTRACER, cluster->supervisor, 0, 0, 0);
    return 0;
}

int cluster_attach(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int saved = errno;
    pthread_mutex_lock(&mutex);
    int error = cluster ? 0 : attach();
    pthread_mutex_unlock(&mutex);
    errno = saved;
    return error;
}

void engine_wake(void)
{
    cluster->engine_bell++;
    futex_wake(&cluster->engine_bell);
}

void engine_schedule(_Atomic uint64_t *deadline, uint64_t when)
{
    uint64_t current = *deadline;
    while (when < current) {
        if (atomic_compare_exchange_weak(deadline, &current, when)) {
            if (when < cluster->engine_wakes_at) {
                engine_wake();
            }
            return;
        }
    }
}
