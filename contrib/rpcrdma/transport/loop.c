#include "contrib/rpcrdma/transport/loop.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "opal/mca/common/kit/error.h"

#define EVENTS_PER_STEP 64

static struct timespec timespec_at(uint64_t us)
{
    return (struct timespec){.tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000};
}

/* The descriptor is set only to an earlier time: waking for nothing is cheaper than moving it. */
static void wake_by(struct loop *loop, uint64_t deadline_us)
{
    if (deadline_us < loop->timer_set_for) {
        struct itimerspec when = {.it_value = timespec_at(deadline_us)};
        timerfd_settime(loop->timer_watch.fd, TFD_TIMER_ABSTIME, &when, NULL);
        loop->timer_set_for = deadline_us;
    }
}

void loop_arm(struct loop *loop, struct kit_timer *timer, uint64_t delay_us)
{
    kit_timers_arm(&loop->timers, timer, kit_now_us() + delay_us);
    wake_by(loop, timer->deadline);
}

void loop_cancel(struct loop *loop, struct kit_timer *timer)
{
    kit_timers_cancel(&loop->timers, timer);
}

static void cm_events_ready(struct watch *watch, uint32_t events)
{
    (void) events;
    struct loop *loop = kit_container_of(watch, struct loop, cm_watch);
    struct rdma_cm_event *original;
    for (int i = 0; i < EVENTS_PER_STEP && !rdma_get_cm_event(loop->cm_channel, &original); i++) {
        struct rdma_cm_event event = *original;
        struct rdma_conn_param *param = &event.param.conn;
        uint8_t private_data[UINT8_MAX];
        param->private_data_len = param->private_data ? param->private_data_len : 0;
        if (param->private_data_len > 0) {
            memcpy(private_data, param->private_data, param->private_data_len);
        }
        param->private_data = private_data;
        rdma_ack_cm_event(original);

        bool is_request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
        struct cm_handler *handler = (is_request ? event.listen_id : event.id)->context;
        handler->handle(handler, &event);
    }
}

static void timers_due(struct watch *watch, uint32_t events)
{
    struct loop *loop = kit_container_of(watch, struct loop, timer_watch);
    uint64_t expirations;
    /* If the loop is late, what a timer was waiting for may have come in time. */
    cm_events_ready(&loop->cm_watch, events);
    if (read(watch->fd, &expirations, sizeof(expirations)) > 0) {
        loop->timer_set_for = KIT_NEVER;
        kit_timers_run(&loop->timers, kit_now_us());
        wake_by(loop, kit_timers_next(&loop->timers));
    }
}

int loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (events == watch->events) {
        return 0;
    }
    int operation = !events ? EPOLL_CTL_DEL : watch->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->epoll_fd, operation, watch->fd, &event) != 0) {
        return kit_last_error();
    }
    loop->removals += !events;
    watch->events = events;
    return 0;
}

int loop_watch_input(struct loop *loop, struct watch *watch, int fd,
                     void (*ready)(struct watch *watch, uint32_t events))
{
    *watch = (struct watch){.fd = fd, .ready = ready};
    if (fd < 0 || fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) {
        return kit_last_error();
    }
    return loop_watch(loop, watch, EPOLLIN);
}

int loop_init(struct loop *loop, struct problem *problem)
{
    *loop = (struct loop){
        .lock = PTHREAD_MUTEX_INITIALIZER, .timer_watch.fd = -1, .timer_set_for = KIT_NEVER};
    kit_list_init(&loop->hubs);
    kit_list_init(&loop->followers);
    errno = 0;
    loop->cm_channel = rdma_create_event_channel();
    if (!loop->cm_channel && (errno == ENODEV || errno == ENOENT || errno == ENOSYS)) {
        return problem_set(problem, ENODEV,
                           "this host has no RDMA device, or the module rdma_ucm is not loaded");
    }
    if (!loop->cm_channel) {
        return problem_from_errno(problem, "open the RDMA connection manager");
    }
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll_fd < 0 ||
        loop_watch_input(loop, &loop->cm_watch, loop->cm_channel->fd, cm_events_ready) ||
        loop_watch_input(loop, &loop->timer_watch, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
                         timers_due)) {
        int error = problem_from_errno(problem, "create an event loop");
        loop_destroy(loop);
        return error;
    }
    return 0;
}

void loop_destroy(struct loop *loop)
{
    if (loop->timer_watch.fd >= 0) {
        close(loop->timer_watch.fd);
    }
    if (loop->epoll_fd >= 0) {
        close(loop->epoll_fd);
    }
    rdma_destroy_event_channel(loop->cm_channel);
    pthread_mutex_destroy(&loop->lock);
}

void loop_step(struct loop *loop, int timeout_ms)
{
    struct epoll_event events[EVENTS_PER_STEP];
    unsigned removals = loop->removals;
    loop->asleep = true;
    loop_unlock(loop);
    int count = epoll_wait(loop->epoll_fd, events, EVENTS_PER_STEP, timeout_ms);
    loop_lock(loop);
    loop->asleep = false;
    /* Events that are passed over will be reported again. */
    for (int i = 0; i < count && loop->removals == removals; i++) {
        struct watch *watch = events[i].data.ptr;
        watch->ready(watch, events[i].events);
    }
}

static void *run(void *argument)
{
    struct loop *loop = argument;
    loop_lock(loop);
    while (!loop->stopping) {
        loop_step(loop, -1);
    }
    loop_unlock(loop);
    return NULL;
}

int loop_start(struct loop *loop, const char *name, struct problem *problem)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&loop->thread, NULL, run, loop);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (error) {
        errno = error;
        return problem_from_errno(problem, "start a thread");
    }
    pthread_setname_np(loop->thread, name);
    loop->threaded = true;
    return 0;
}

void loop_stop(struct loop *loop)
{
    if (!loop->threaded) {
        return;
    }
    loop_lock(loop);
    loop->stopping = true;
    wake_by(loop, kit_now_us());
    loop_unlock(loop);
    pthread_join(loop->thread, NULL);
    loop->threaded = false;
}

struct follower {
    struct kit_list link;
    pthread_cond_t *cond;
};

static void follow(struct loop *loop, pthread_cond_t *cond, uint64_t deadline_us)
{
    struct follower self = {.cond = cond};
    struct timespec until = timespec_at(deadline_us);
    kit_list_push_back(&loop->followers, &self.link);
    pthread_cond_timedwait(cond, &loop->lock, &until);
    kit_list_remove(&self.link);
}

static void lead(struct loop *loop, pthread_cond_t *cond, int timeout_ms)
{
    loop->leader = cond;
    loop_step(loop, timeout_ms);
    loop->leader = NULL;
}

static void hand_over(struct loop *loop)
{
    if (!loop->leader && !kit_list_empty(&loop->followers)) {
        pthread_cond_broadcast(kit_container_of(loop->followers.next, struct follower, link)->cond);
    }
}

bool loop_wait_until(struct loop *loop, pthread_cond_t *cond, bool (*done)(const void *subject),
                     const void *subject, uint64_t deadline_us)
{
    for (uint64_t now; !done(subject) && (now = kit_now_us()) < deadline_us;) {
        if (loop->leader) {
            follow(loop, cond, deadline_us);
        } else {
            lead(loop, cond, kit_poll_timeout_ms(now, deadline_us));
        }
    }
    hand_over(loop);
    return done(subject);
}

void loop_catch_up(struct loop *loop, pthread_cond_t *cond)
{
    if (!loop->leader) {
        lead(loop, cond, 0);
        hand_over(loop);
    }
}

void loop_notify(struct loop *loop, pthread_cond_t *cond)
{
    pthread_cond_broadcast(cond);
    if (loop->asleep && loop->leader == cond) {
        wake_by(loop, kit_now_us());
    }
}
