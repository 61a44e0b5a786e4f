#include "opal/mca/btl/openib/btl_openib_service.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_events.h"
#include "opal/mca/btl/openib/btl_openib_watchdog.h"

#define MOST_MODULES (OPENIB_MAX_PORTS * OPENIB_MAX_CPCS)

/* How often to look whether the application has gone away, by enum openib_watch. */
static const uint64_t look_intervals[] = {0, 10 * OPENIB_MS, 2 * OPENIB_MS};

#define RELAX_INTERVAL (200 * OPENIB_MS)
#define SHORTEST_SLICE (OPENIB_MS / 10)

/* An application that strands a batch may do it again, or may only have lost its core. So batching
 * rests, for twice as long each time that it happens soon after the last. */
#define SHORTEST_REST (10 * OPENIB_MS)
#define LONGEST_REST  (200 * OPENIB_MS)

static struct {
    pthread_t thread;
    bool running;

    /* The thread's own. The wake-up comes first, then two for each device, then the modules. */
    struct pollfd fds[1 + 2 * OPENIB_MAX_PORTS + MOST_MODULES];
    unsigned fd_count;
    mca_cpc_module_t *modules[MOST_MODULES];
    unsigned module_count;
    uint64_t deadline;
    uint64_t look_interval;
    unsigned progress_calls; /* at the last look */
    uint64_t rest;
    uint64_t rest_ends;
} service;

void openib_service_wake(void)
{
    if (service.running && !openib.service_awake) {
        openib.service_awake = true;
        eventfd_write(service.fds[0].fd, 1);
    }
}

static void relax(struct kit_timer *timer)
{
    (void) timer;
    openib.watch = openib.watch_asked;
    openib.watch_asked = OPENIB_WATCH_NONE;
}

static void resume_batching(struct kit_timer *timer)
{
    (void) timer;
    openib.batching = true;
}

static struct kit_timer relax_timer = {.fire = relax};
static struct kit_timer batching_timer = {.fire = resume_batching};

static void rest_batching(uint64_t now)
{
    bool again = now < service.rest_ends + OPENIB_SECOND;
    service.rest = again ? MIN(2 * service.rest, LONGEST_REST) : SHORTEST_REST;
    service.rest_ends = now + service.rest;
    openib.batching = false;
    kit_timers_arm(&openib.timers, &batching_timer, service.rest_ends);
}

static void stand_in_for_application(uint64_t now)
{
    kit_list_for_each (node, &openib.waiting) {
        if (openib.batching && kit_container_of(node, openib_peer_t, waiting_node)->batch) {
            rest_batching(now);
        }
    }
    openib_drain();
    /* The pump that follows asks again if anything is left. */
    openib.watch = OPENIB_WATCH_NONE;
    openib.watch_asked = OPENIB_WATCH_NONE;
}

static void handle_device_events(bool application_away)
{
    for (unsigned i = 0; i < openib.device_count; i++) {
        struct pollfd *fds = &service.fds[1 + 2 * i];
        if (fds[0].revents) {
            openib_events_async(openib.devices[i]);
        }
        if (fds[1].revents) {
            openib_events_completion(openib.devices[i], application_away);
        }
    }
    /* The descriptors of a device that was removed would wake us for ever. */
    for (unsigned i = 1; i < service.fd_count; i++) {
        if (service.fds[i].revents & (POLLERR | POLLHUP | POLLNVAL)) {
            service.fds[i].fd = -1;
        }
    }
}

static uint64_t step_modules(void)
{
    uint64_t deadline = KIT_NEVER;
    for (unsigned i = 0; i < service.module_count; i++) {
        uint64_t next = service.modules[i]->step(service.modules[i], kit_now_ns());
        deadline = MIN(deadline, next);
    }
    return deadline;
}

static void serve(bool application_away, bool only_looking)
{
    eventfd_t ignored;
    if (service.fds[0].revents) {
        eventfd_read(service.fds[0].fd, &ignored);
    }
    openib.service_awake = true;
    if (only_looking) {
        stand_in_for_application(kit_now_ns());
    }
    handle_device_events(application_away);

    uint64_t deadline;
    do {
        kit_timers_run(&openib.timers, kit_now_ns());
        deadline = step_modules();
        openib_backlog_pump_all();
    } while (openib_links_close_ended());

    uint64_t now = kit_now_ns();
    if (openib.watch != OPENIB_WATCH_NONE && !relax_timer.armed) {
        kit_timers_arm(&openib.timers, &relax_timer, now + RELAX_INTERVAL);
    }
    service.deadline = MIN(deadline, kit_timers_next(&openib.timers));
    service.look_interval = look_intervals[openib.watch];
    service.progress_calls = openib_progress_calls();
    openib.service_awake = false;
}

/* Outside the gate. True if something other than a look is due. */
static bool wait_for_work(void)
{
    uint64_t now = kit_now_ns();
    uint64_t until = service.deadline;
    if (service.look_interval) {
        until = MIN(until, now + service.look_interval);
    }
    uint64_t span = until > now ? until - now : 0;
    struct timespec timeout = {(time_t) (span / OPENIB_SECOND), (long) (span % OPENIB_SECOND)};
    int ready = ppoll(service.fds, service.fd_count, until == KIT_NEVER ? NULL : &timeout, NULL);
    return ready != 0 || until == service.deadline;
}

static void close_all_links(void)
{
    kit_list_for_each (node, &openib_peers) {
        openib_peer_end_links(kit_container_of(node, openib_peer_t, node));
    }
    openib_links_close_ended();
    step_modules();
    openib_watchdog_stop();
    openib_events_stop();
    kit_timers_cancel(&openib.timers, &relax_timer);
    kit_timers_cancel(&openib.timers, &batching_timer);
}

/* A bound rank's polling thread shares our core. From Linux 6.12 a thread that asks for short time
 * slices preempts it on waking, instead of waiting some milliseconds for its turn. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = SHORTEST_SLICE;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

static void *run(void *unused)
{
    (void) unused;
    ask_for_short_slices();
    for (bool stopping = false; !stopping;) {
        bool only_looking = !wait_for_work();
        unsigned calls = openib_progress_calls();
        bool application_away = calls == service.progress_calls;
        service.progress_calls = calls;
        if (only_looking && !application_away) {
            continue;
        }
        openib_gate_seize(&openib.gate);
        stopping = openib.leaving;
        if (stopping) {
            close_all_links();
        } else {
            serve(application_away, only_looking);
        }
        openib_gate_release(&openib.gate);
    }
    return NULL;
}

static void watch_fd(int fd)
{
    service.fds[service.fd_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

static void gather_sources(int wake_fd)
{
    watch_fd(wake_fd);
    for (unsigned i = 0; i < openib.device_count; i++) {
        watch_fd(openib.devices[i]->hca->context->async_fd);
        watch_fd(openib.devices[i]->channel->fd);
    }
    for (unsigned i = 0; i < openib.port_count; i++) {
        for (unsigned j = 0; j < openib.card.ports[i].cpc_count; j++) {
            mca_cpc_module_t *module = openib.ports[i]->offers[j].module;
            service.modules[service.module_count++] = module;
            watch_fd(module->fd);
        }
    }
}

int openib_service_start(void)
{
    memset(&service, 0, sizeof(service));
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        return -errno;
    }
    gather_sources(wake_fd);
    service.running = true;
    openib.leaving = false;

    /* The application's signals are not for this thread. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&service.thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        service.running = false;
        close(wake_fd);
        return -error;
    }
    pthread_setname_np(service.thread, "verbena");
    return 0;
}

void openib_service_stop(void)
{
    if (!service.running) {
        return;
    }
    openib_enter();
    openib.leaving = true;
    openib_service_wake();
    openib_leave();
    pthread_join(service.thread, NULL);
    service.running = false;
    close(service.fds[0].fd);
}
