#include "opal/mca/btl/openib/btl_openib_gate.h"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void openib_gate_init(struct openib_gate *gate, const bool *several_threads)
{
    static const bool always = true;
    gate->biased = !*several_threads && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    gate->by_mutex = gate->biased ? several_threads : &always;
    atomic_init(&gate->inside, 0);
    atomic_init(&gate->wanted, 0);
    pthread_mutex_init(&gate->mutex, NULL);
}

void openib_gate_wake(struct openib_gate *gate)
{
    syscall(SYS_futex, &gate->inside, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void openib_gate_give_way(struct openib_gate *gate)
{
    atomic_store_explicit(&gate->inside, 0, memory_order_release);
    openib_gate_wake(gate);
    pthread_mutex_lock(&gate->mutex);
    atomic_store_explicit(&gate->inside, 1, memory_order_relaxed);
    pthread_mutex_unlock(&gate->mutex);
}

void openib_gate_seize(struct openib_gate *gate)
{
    if (!gate->biased) {
        atomic_store(&gate->wanted, 1);
        pthread_mutex_lock(&gate->mutex);
        return;
    }
    pthread_mutex_lock(&gate->mutex);
    atomic_store(&gate->wanted, 1);
    /* After this, either we see `inside` or the application's thread sees `wanted`. */
    while (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        sched_yield(); /* once registered, it fails only while the kernel lacks memory */
    }
    while (atomic_load_explicit(&gate->inside, memory_order_acquire)) {
        syscall(SYS_futex, &gate->inside, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    }
}

void openib_gate_release(struct openib_gate *gate)
{
    atomic_store_explicit(&gate->wanted, 0, memory_order_release);
    pthread_mutex_unlock(&gate->mutex);
}
