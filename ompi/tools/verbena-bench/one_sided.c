/* Put, get and fetch-and-add by rank 0 on its partner's window, each completed by a flush. */
#include <inttypes.h>
#include <mpi.h>

#include "bench.h"

#define TARGET 1 /* the partner's rank in the pair's communicator */

struct access {
    const char *test;
    bool is_origin;
    MPI_Win window;
    uint64_t *exposed;
    uint64_t *local;
    uint64_t additions;
};

static void prepare_put(void *context, uint64_t seed)
{
    struct access *a = context;

    bench_fill(a->local, sizeof(*a->local), seed);
}

static void repeat_put(void *context, long count)
{
    struct access *a = context;

    for (long i = 0; a->is_origin && i < count; i++) {
        MPI_Put(a->local, 1, MPI_UINT64_T, TARGET, 0, 1, MPI_UINT64_T, a->window);
        MPI_Win_flush(TARGET, a->window);
    }
}

static void verify_put(void *context, uint64_t seed)
{
    struct access *a = context;

    if (!a->is_origin) {
        MPI_Win_sync(a->window);
        bench_verify(a->exposed, sizeof(*a->exposed), seed, a->test);
    }
}

static void prepare_get(void *context, uint64_t seed)
{
    struct access *a = context;

    bench_fill(a->exposed, sizeof(*a->exposed), seed);
    MPI_Win_sync(a->window);
}

static void repeat_get(void *context, long count)
{
    struct access *a = context;

    for (long i = 0; a->is_origin && i < count; i++) {
        MPI_Get(a->local, 1, MPI_UINT64_T, TARGET, 0, 1, MPI_UINT64_T, a->window);
        MPI_Win_flush(TARGET, a->window);
    }
}

static void verify_get(void *context, uint64_t seed)
{
    struct access *a = context;

    if (a->is_origin) {
        bench_verify(a->local, sizeof(*a->local), seed, a->test);
    }
}

static void prepare_atomic(void *context, uint64_t seed)
{
    struct access *a = context;

    *a->exposed = a->additions = seed;
    MPI_Win_sync(a->window);
}

static void repeat_atomic(void *context, long count)
{
    static const uint64_t one = 1;
    struct access *a = context;

    for (long i = 0; a->is_origin && i < count; i++) {
        MPI_Fetch_and_op(&one, a->local, MPI_UINT64_T, TARGET, 0, MPI_SUM, a->window);
        MPI_Win_flush(TARGET, a->window);
    }
    a->additions += count;
}

static void verify_atomic(void *context, uint64_t seed)
{
    struct access *a = context;
    uint64_t counter;

    MPI_Win_sync(a->window);
    counter = a->is_origin ? *a->local + 1 : *a->exposed;
    if (counter != a->additions) {
        bench_fail("atomic: wrong data: %" PRIu64 " additions raised the counter by %" PRId64,
                   a->additions - seed, (int64_t) (counter - seed));
    }
}

/* Only the pair calls this, so the idle ranks sleep on. */
static MPI_Comm pair_communicator(const struct bench *bench)
{
    int members[] = {0, bench->ranks - 1};
    MPI_Group world, group;
    MPI_Comm pair;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, members, &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &pair);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return pair;
}

static void measure(struct bench *bench, const char *test, struct bench_operation operation)
{
    uint64_t local = 0;
    struct access a = {.test = test, .is_origin = bench->rank == 0, .local = &local};
    MPI_Comm pair;
    MPI_Info hints;

    if (bench->other < 0) {
        return;
    }
    pair = pair_communicator(bench);
    MPI_Info_create(&hints);
    /* Lets Open MPI use the adapter's atomics without taking a lock around each. */
    MPI_Info_set(hints, "acc_single_intrinsic", "true");
    MPI_Win_allocate(sizeof(uint64_t), sizeof(uint64_t), hints, pair, &a.exposed, &a.window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, a.window);

    operation.context = &a;
    bench_output(bench, test, sizeof(uint64_t), bench_time(bench, &operation) * 1e6, "us");

    MPI_Win_unlock_all(a.window);
    MPI_Win_free(&a.window);
    MPI_Info_free(&hints);
    MPI_Comm_free(&pair);
}

void bench_put(struct bench *bench)
{
    measure(bench, "put", (struct bench_operation){prepare_put, repeat_put, verify_put, NULL});
}

void bench_get(struct bench *bench)
{
    measure(bench, "get", (struct bench_operation){prepare_get, repeat_get, verify_get, NULL});
}

void bench_atomic(struct bench *bench)
{
    measure(bench, "atomic",
            (struct bench_operation){prepare_atomic, repeat_atomic, verify_atomic, NULL});
}
