#include "opal/mca/common/verbena/engine/peer/pull.h"

#include "opal/mca/common/verbena/engine/base/diag.h"
#include "opal/mca/common/verbena/engine/mem/rcache.h"
#include "opal/mca/common/verbena/engine/peer/pump.h"
#include "opal/mca/common/verbena/engine/peer/transfer.h"

static struct verbena_pull *pull_of(struct verbena_completion *step)
{
    return kit_container_of(step, struct verbena_pull, step);
}

/* Without the lock, since pinning can take long. What cannot be pinned is bounced. */
static void pin(struct verbena_pull *pull)
{
    if (!pull->started &&
        rcache_acquire_since(pull->peer->engine->mem.cache, pull->local, pull->size,
                             VERBENA_LOCAL_WRITE, pull->since, &pull->pinned) != 0) {
        pull->pinned = NULL;
    }
}

/* Returns what is then to be unpinned, again without the lock. */
static struct rcache_entry *advance(struct verbena_pull *pull)
{
    struct verbena_peer *peer = pull->peer;
    struct rcache_entry *pinned = pull->pinned;
    if (pull->started) {
        pull->done(pull);
        return pinned;
    }
    pull->started = true;
    const struct verbena_access access = {.local = pull->local,
                                          .memory = pinned ? pinned->owner : NULL,
                                          .remote = pull->remote,
                                          .key = &pull->key,
                                          .completion = &pull->step};
    if (!transfer_begin(peer, OP_GET, &access, pull->size)) {
        diag_fail_to_allocate(&peer->engine->context, "a transfer");
        return pinned;
    }
    if (!kit_list_empty(&peer->waiting_node)) {
        pump_peer(peer);
    }
    return NULL;
}

static void step_for_application(struct verbena_completion *step)
{
    struct verbena_engine *engine = pull_of(step)->peer->engine;
    pin(pull_of(step));
    engine_enter(engine);
    struct rcache_entry *unused = advance(pull_of(step));
    engine_leave(engine);
    if (unused) {
        rcache_release(engine->mem.cache, unused);
    }
}

uint64_t verbena_expect_pull(struct verbena_engine *engine, void *local, size_t size)
{
    uint64_t moment = rcache_moment(engine->mem.cache);
    rcache_probe_ahead(engine->mem.cache, local, size);
    return moment;
}

void verbena_pull(struct verbena_pull *pull)
{
    struct verbena_engine *engine = pull->peer->engine;
    if (!pull->since) {
        pull->since = rcache_moment(engine->mem.cache);
    }
    pull->started = false;
    pull->step.done = step_for_application;
    engine_complete(engine, &pull->step);
    /* A service thread that stands in already sleeps until something arrives, and this has. */
    if (engine->awaited.all > 0 && !engine->context.service_awake) {
        context_watch(&engine->context, WATCH_BACKLOG);
    }
}

void pulls_step(struct verbena_engine *engine)
{
    struct kit_list due = KIT_LIST_INITIALIZER(due);
    kit_list_each_safe (step, &engine->done, struct verbena_completion, node) {
        if (step->done == step_for_application) {
            kit_list_remove(&step->node);
            kit_list_push_back(&due, &step->node);
        }
    }
    struct engine_lock *lock = &engine->context.lock;
    for (struct verbena_completion *step;
         (step = kit_list_pop(&due, struct verbena_completion, node));) {
        if (!pull_of(step)->started) {
            engine_lock_release(lock);
            pin(pull_of(step));
            engine_lock_seize(lock);
        }
        struct rcache_entry *unused = advance(pull_of(step));
        if (unused) {
            engine_lock_release(lock);
            rcache_release(engine->mem.cache, unused);
            engine_lock_seize(lock);
        }
    }
}
