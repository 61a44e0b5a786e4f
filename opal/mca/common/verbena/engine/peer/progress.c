/* The progress function, and what it is to call. */
#include <sched.h>

#include "opal/mca/common/verbena/engine/peer/completion.h"
#include "opal/mca/common/verbena/engine/peer/deliver.h"
#include "opal/mca/common/verbena/engine/peer/pump.h"

static int call_completions(struct verbena_engine *engine)
{
    /* One that is added meanwhile waits for the next call, or a chain of them would never end. */
    unsigned due = 0;
    kit_list_each (completion, &engine->done, struct verbena_completion, node) {
        due++;
    }
    int events = 0;
    for (struct verbena_completion *completion;
         due-- > 0 && (completion = kit_list_pop(&engine->done, struct verbena_completion, node));
         events++) {
        engine_leave(engine);
        completion->done(completion);
        engine_enter(engine);
    }
    return events;
}

/* A bound rank shares its core with the service thread, and polling would hold each step of a
 * handshake up until the scheduler's next tick. */
static inline void leave_idle(struct verbena_engine *engine)
{
    if (UNLIKELY(engine->rc.chain_waits)) {
        rqs_repost(&engine->rc, false);
    }
    bool awaits_service = engine->context.service_awake || engine->cm.handshakes > 0;
    engine_leave(engine);
    if (UNLIKELY(awaits_service) && !engine->context.host.wake) {
        sched_yield();
    }
}

int verbena_progress(struct verbena_engine *engine)
{
    struct context *context = &engine->context;
    if (UNLIKELY(!atomic_load_explicit(&context->polling, memory_order_relaxed))) {
        atomic_store_explicit(&context->called_idle, true, memory_order_relaxed);
        return 0;
    }
    if (!engine_lock_try_enter(&context->lock)) {
        return 0;
    }
    atomic_store_explicit(&context->progress_calls, context_progress_calls(context) + 1,
                          memory_order_relaxed);

    int events = completion_poll(engine, engine->rc.devices[0]);
    for (unsigned i = 1; UNLIKELY(i < engine->rc.device_count); i++) {
        events += completion_poll(engine, engine->rc.devices[i]);
    }
    if (UNLIKELY(!kit_list_empty(&engine->rc.rings))) {
        completion_poll_rings(engine);
    }
    if (UNLIKELY(!kit_list_empty(&engine->waiting))) {
        pump_all(engine);
    }
    for (; !kit_list_empty(&engine->inbox); events++) {
        deliver(engine,
                kit_container_of(kit_list_take_front(&engine->inbox), struct rq_buffer, node));
    }
    if (!kit_list_empty(&engine->done)) {
        events += call_completions(engine);
    }

    if (UNLIKELY(context->has_news)) {
        context->has_news = false;
        engine_leave(engine);
        context->host.attend(context->host.context, engine);
    } else if (events == 0) {
        leave_idle(engine);
    } else {
        engine_leave(engine);
    }
    return events;
}

struct engine_lock *verbena_lock(struct verbena_engine *engine)
{
    return &engine->context.lock;
}

void verbena_complete_locked(struct verbena_engine *engine, struct verbena_completion *completion)
{
    engine_complete(engine, completion);
    context_start_polling(&engine->context);
}

void verbena_complete(struct verbena_engine *engine, struct verbena_completion *completion)
{
    engine_enter(engine);
    verbena_complete_locked(engine, completion);
    engine_leave(engine);
}

void verbena_set_handler(struct verbena_engine *engine, uint8_t tag, verbena_handler_fn *handler,
                         void *context)
{
    engine_enter(engine);
    engine->handlers[tag] = (struct handler){.handle = handler, .context = context};
    engine_leave(engine);
}

void verbena_set_locked_handler(struct verbena_engine *engine, uint8_t tag,
                                verbena_handler_fn *handler, void *context)
{
    engine_enter(engine);
    engine->handlers[tag] = (struct handler){.handle = handler, .context = context, .locked = true};
    engine->has_locked_handlers = true;
    engine_leave(engine);
}
