/* An event loop over descriptors, timers and connection-manager events.
 *
 * One lock guards a loop and everything attached to it, connections included. Handlers run with it
 * held, and it is dropped only to sleep. So any thread may act on a connection by taking the lock,
 * whoever drives the loop: a thread of its own, svc_run(), or the threads that wait in clnt_call().
 * Every function but loop_init, loop_start, loop_stop and loop_destroy needs the lock. */
#ifndef RPCRDMA_LOOP_H
#define RPCRDMA_LOOP_H

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/epoll.h>

#include "contrib/rpcrdma/transport/problem.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/timers.h"

#define MS_TO_US(ms) ((uint64_t) (ms) *1000)

struct watch {
    int fd;
    uint32_t events; /* 0 while it is not watched */
    void (*ready)(struct watch *watch, uint32_t events);
};

/* The context of every rdma_cm_id. The event has been acknowledged, so the id may be destroyed. */
struct cm_handler {
    void (*handle)(struct cm_handler *handler, const struct rdma_cm_event *event);
};

struct loop {
    pthread_mutex_t lock;
    int epoll_fd;
    unsigned removals; /* a change tells that events already fetched may name freed watches */

    struct rdma_event_channel *cm_channel;
    struct watch cm_watch;

    struct kit_timers timers; /* in microseconds */
    struct watch timer_watch;
    uint64_t timer_set_for;

    struct kit_list hubs; /* these are hub.c's */
    bool spinning;
    unsigned spin_penalty;
    unsigned spins_to_skip;

    bool asleep;
    pthread_cond_t *leader; /* of the thread that drives the loop in loop_wait_until */
    struct kit_list followers;

    pthread_t thread;
    bool threaded;
    bool stopping;
};

int loop_init(struct loop *loop, struct problem *problem);
void loop_destroy(struct loop *loop);

/* Gives the loop a thread, which takes no signals. */
int loop_start(struct loop *loop, const char *name, struct problem *problem);
void loop_stop(struct loop *loop);

static inline void loop_lock(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
}

static inline void loop_unlock(struct loop *loop)
{
    pthread_mutex_unlock(&loop->lock);
}

/* Sets the events to watch for; 0 removes the watch. Returns 0 or a negative errno. */
int loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Makes a descriptor non-blocking and watches it for input. */
int loop_watch_input(struct loop *loop, struct watch *watch, int fd,
                     void (*ready)(struct watch *watch, uint32_t events));

void loop_arm(struct loop *loop, struct kit_timer *timer, uint64_t delay_us);
void loop_cancel(struct loop *loop, struct kit_timer *timer);

/* Waits for events, for at most that long, and handles them. One thread at a time. */
void loop_step(struct loop *loop, int timeout_ms);

/* For a loop without a thread: one waiting thread drives it while the others sleep on their `cond`,
 * which must use the monotonic clock. Whoever may have made `done` true calls loop_notify. Returns
 * false at the deadline. */
bool loop_wait_until(struct loop *loop, pthread_cond_t *cond, bool (*done)(const void *subject),
                     const void *subject, uint64_t deadline_us);
void loop_notify(struct loop *loop, pthread_cond_t *cond);

/* For such a loop: handles what is ready now, unless another thread is driving it anyway. */
void loop_catch_up(struct loop *loop, pthread_cond_t *cond);

#endif
