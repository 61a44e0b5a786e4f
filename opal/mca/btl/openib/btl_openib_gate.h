/*
 * The one lock over the transport's state. Application threads enter and leave; the service thread
 * seizes and releases.
 *
 * With a single application thread the gate is biased: entering is a plain store and a load, and
 * the service thread pays for the ordering with membarrier(2). Otherwise it is a mutex.
 */
#ifndef BTL_OPENIB_GATE_H
#define BTL_OPENIB_GATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct openib_gate {
    const bool *by_mutex; /* for the application's threads */
    bool biased;
    atomic_int inside;
    atomic_int wanted;
    pthread_mutex_t mutex;
};

/* `*several_threads` may turn true later, while no application thread is inside. */
void openib_gate_init(struct openib_gate *gate, const bool *several_threads);
void openib_gate_seize(struct openib_gate *gate);
void openib_gate_release(struct openib_gate *gate);

/* The slow halves of enter and leave. */
void openib_gate_give_way(struct openib_gate *gate);
void openib_gate_wake(struct openib_gate *gate);

static inline void openib_gate_enter(struct openib_gate *gate)
{
    if (__builtin_expect(*gate->by_mutex, 0)) {
        pthread_mutex_lock(&gate->mutex);
        return;
    }
    atomic_store_explicit(&gate->inside, 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&gate->wanted, memory_order_acquire), 0)) {
        openib_gate_give_way(gate);
    }
}

/* For polling threads, which need not queue behind each other, and must not starve the service
 * thread. */
static inline bool openib_gate_try_enter(struct openib_gate *gate)
{
    if (__builtin_expect(*gate->by_mutex, 0) &&
        !atomic_load_explicit(&gate->wanted, memory_order_relaxed)) {
        return pthread_mutex_trylock(&gate->mutex) == 0;
    }
    openib_gate_enter(gate);
    return true;
}

static inline void openib_gate_leave(struct openib_gate *gate)
{
    if (__builtin_expect(*gate->by_mutex, 0)) {
        pthread_mutex_unlock(&gate->mutex);
        return;
    }
    atomic_store_explicit(&gate->inside, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&gate->wanted, memory_order_relaxed), 0)) {
        openib_gate_wake(gate);
    }
}

#endif
