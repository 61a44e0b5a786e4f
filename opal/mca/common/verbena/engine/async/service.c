#include "opal/mca/common/verbena/engine/async/service.h"

#include <sys/param.h>

#include "opal/mca/common/verbena/engine/async/events.h"
#include "opal/mca/common/verbena/engine/async/watchdog.h"
#include "opal/mca/common/verbena/engine/cm/lifecycle.h"
#include "opal/mca/common/verbena/engine/cm/port.h"
#include "opal/mca/common/verbena/engine/peer/completion.h"
#include "opal/mca/common/verbena/engine/peer/pump.h"

/* How often to look whether the application has gone away, by enum watch_level. */
static const uint64_t look_intervals[] = {0, 10 * MILLISECOND, 2 * MILLISECOND, MILLISECOND};

#define RELAX_INTERVAL (200 * MILLISECOND)

/* While the application polls, waking for each completion event would only get in its way. Until
 * the queue is armed, only a look notices that the application has left. */
#define ARMING_DELAY          (10 * MILLISECOND)
#define UNARMED_LOOK_INTERVAL MILLISECOND

/* How long to poll for the next request, which is about what a wake-up costs, and how long an
 * application that returns may be kept from the lock by that. */
#define LINGER         (MILLISECOND / 20)
#define LONGEST_LINGER (MILLISECOND / 4)

/* An application that strands a batch may do it again, or may only have lost its core. So batching
 * rests, for twice as long each time that it happens soon after the last. */
#define SHORTEST_REST (10 * MILLISECOND)
#define LONGEST_REST  (200 * MILLISECOND)

/* A timer may begin a handshake. With so few between two steps of the CPCs, a rank that wants
 * thousands finishes them as fast as it begins them, and answers its peers instead of crossing
 * them. */
#define TIMERS_PER_PASS 2

static void relax(struct kit_timer *timer)
{
    struct context *context =
        &kit_container_of(timer, struct service, relax_timer)->engine->context;
    context->watch = context->watch_asked;
    context->watch_asked = WATCH_NONE;
}

static void resume_batching(struct kit_timer *timer)
{
    kit_container_of(timer, struct service, batching_timer)->engine->batching = true;
}

static void arming_due(struct kit_timer *timer)
{
    events_arm(kit_container_of(timer, struct service, arming_timer)->engine);
}

void service_init(struct service *service, struct verbena_engine *engine)
{
    service->engine = engine;
    kit_timer_init(&service->relax_timer, relax);
    kit_timer_init(&service->batching_timer, resume_batching);
    kit_timer_init(&service->arming_timer, arming_due);
    kit_timer_init(&engine->watchdog, watchdog_tick);
}

static void rest_batching(struct service *service, uint64_t now)
{
    bool again = service->rest && now < service->rest_ends + SECOND;
    service->rest = again ? MIN(2 * service->rest, LONGEST_REST) : SHORTEST_REST;
    service->rest_ends = now + service->rest;
    service->engine->batching = false;
    context_schedule(&service->engine->context, &service->batching_timer, service->rest);
}

/* The pump and the deputy, which follow, ask again if anything is left. */
static void stop_watching(struct verbena_engine *engine)
{
    engine->context.watch = WATCH_NONE;
    engine->context.watch_asked = WATCH_NONE;
}

static void stand_in_for_application(struct verbena_engine *engine, uint64_t now)
{
    kit_list_each (peer, &engine->waiting, struct verbena_peer, waiting_node) {
        if (engine->batching && peer->burst.batch) {
            rest_batching(engine->service, now);
        }
    }
    if (engine->awaited.urgent) {
        deputy_is_needed(&engine->service->deputy);
        engine->watches_loosely = false;
    }
    stop_watching(engine);
}

/* Requests that follow each other closely are polled for, since a wait costs less than a wake-up.
 * A host with `wake` has no thread to keep. */
static void serve_requests(struct verbena_engine *engine)
{
    struct service *service = engine->service;
    uint64_t start = context_now(&engine->context);
    bool lingers = start - service->served_at < LONGEST_LINGER && !engine->context.host.wake;
    uint64_t now;
    do {
        unsigned taken = engine->requests_taken;
        completion_drain(engine);
        pump_all(engine);
        now = context_now(&engine->context);
        service->served_at = taken != engine->requests_taken ? now : service->served_at;
    } while (lingers && now - service->served_at < LINGER && now - start < LONGEST_LINGER);
}

static void handle_device_events(struct verbena_engine *engine, unsigned events,
                                 bool application_away)
{
    bool completed = false;
    for (unsigned i = 0; i < engine->rc.device_count; i++) {
        if (events & VERBENA_EVENT_ASYNC(i)) {
            events_async(engine->rc.devices[i]);
        }
        if (events & VERBENA_EVENT_CQ(i)) {
            events_acknowledge(engine->rc.devices[i]);
            completed = true;
        }
    }
    if (completed && application_away) {
        serve_requests(engine);
    }
    struct kit_timer *arming_timer = &engine->service->arming_timer;
    if ((completed || arming_timer->armed) && application_away) {
        kit_timers_cancel(&engine->context.timers, arming_timer);
        events_arm(engine);
    } else if (completed || application_away) {
        completion_drain(engine);
    }
    if (completed && !application_away) {
        context_schedule(&engine->context, arming_timer, ARMING_DELAY);
    }
}

/* The reserve may be a single buffer for all peers, and no event says that it is free again. So
 * the next look follows as soon as it can be, and ever later if it was not. */
static uint64_t next_turn_at_reserve(struct verbena_engine *engine)
{
    if (kit_list_empty(&engine->waiting) || !engine->reserve_given_at) {
        return KIT_NEVER;
    }
    uint64_t now = context_now(&engine->context);
    uint64_t held_for = now - engine->reserve_given_at;
    return held_for < look_intervals[WATCH_BACKLOG] ? now + MAX(held_for, LINGER) : KIT_NEVER;
}

static void serve(struct verbena_engine *engine, unsigned events, bool application_away)
{
    struct context *context = &engine->context;
    struct service *service = engine->service;
    handle_device_events(engine, events, application_away);

    uint64_t deadline, next_poll;
    do {
        kit_timers_run_some(&context->timers, context_now(context), TIMERS_PER_PASS);
        deadline = ports_step_cpcs(&engine->cm);
        /* After the timers, which arm for solicited completions: on siw the last request counts. */
        next_poll = deputy_serve(&service->deputy, engine, application_away);
        pump_all(engine);
    } while (conns_close_ended(&engine->cm));

    if (context->watch != WATCH_NONE) {
        context_schedule(context, &service->relax_timer, RELAX_INTERVAL);
    }
    if (application_away) {
        uint64_t next_turn = next_turn_at_reserve(engine);
        next_poll = MIN(next_poll, next_turn);
    }
    service->deadline = MIN(MIN(deadline, next_poll), kit_timers_next(&context->timers));
    service->look_interval =
        service->arming_timer.armed ? UNARMED_LOOK_INTERVAL : look_intervals[context->watch];
    service->watches_closely = context->watch == WATCH_AWAITED;
    service->progress_calls = context_progress_calls(context);
}

static void close_all_conns(struct verbena_engine *engine)
{
    kit_list_each (peer, &engine->peers, struct verbena_peer, node) {
        conns_end_all(&peer->remote);
    }
    conns_close_ended(&engine->cm);
    ports_step_cpcs(&engine->cm);
    engine->service->stopped = true;
}

uint64_t verbena_serve(struct verbena_engine *engine, unsigned events)
{
    struct context *context = &engine->context;
    struct service *service = engine->service;
    uint64_t now = context_now(context);
    unsigned calls = context_progress_calls(context);
    bool only_looking = !events && now < service->deadline;
    bool application_away = calls == service->progress_calls &&
                            !(only_looking && engine_lock_is_entered(&context->lock));
    bool loosens = only_looking && !application_away && service->watches_closely &&
                   deputy_loses_patience(&service->deputy);
    service->progress_calls = calls;

    if (application_away || !only_looking || loosens) {
        engine_lock_seize(&context->lock);
        context->service_awake = true;
        if (loosens) {
            engine->watches_loosely = true;
            stop_watching(engine);
        } else if (only_looking) {
            stand_in_for_application(engine, now);
        }
        if (context->stopping) {
            close_all_conns(engine);
        } else {
            serve(engine, events, application_away);
            context->service_awake = false;
        }
        engine_lock_release(&context->lock);
    }
    return MIN(service->deadline,
               service->look_interval ? context_now(context) + service->look_interval : KIT_NEVER);
}
