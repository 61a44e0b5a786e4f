/*
 * btl/openib: one BTL module that drives all of a rank's ports. docs/design.md has the picture.
 *
 *   peer    another process, or this one; Open MPI's endpoint. It can exist before add_procs.
 *   lane    one size of receive queue.
 *   stream  the numbered messages to and from a peer on one lane. It outlives its links.
 *   rail    a local port paired with a peer's port; a path is one lane of a rail.
 *   link    one connection on a path: a QP, and credits.
 *   op      a message, put, get or atomic, kept until the peer's adapter has confirmed it.
 *
 * Every function runs inside openib.gate unless Open MPI calls it directly or it says otherwise.
 */
#ifndef BTL_OPENIB_H
#define BTL_OPENIB_H

#include "opal/mca/btl/openib/btl_openib_compat.h"

#include "opal/mca/btl/openib/btl_openib_card.h"
#include "opal/mca/btl/openib/btl_openib_gate.h"
#include "opal/mca/btl/openib/btl_openib_handshake.h"
#include "opal/mca/btl/openib/btl_openib_params.h"
#include "opal/mca/btl/openib/btl_openib_queues.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/timers.h"

#define OPENIB_EXPORT __attribute__((visibility("default")))

/* Times are nanoseconds on the monotonic clock. */
#define OPENIB_MS     UINT64_C(1000000)
#define OPENIB_SECOND (1000 * OPENIB_MS)

struct openib_device;
struct openib_port;

/* How closely the service thread looks after what an absent application has left unsent. */
enum openib_watch {
    OPENIB_WATCH_NONE,
    OPENIB_WATCH_BACKLOG,
    OPENIB_WATCH_BATCH,
};

struct openib_state {
    struct openib_gate gate;
    atomic_uint progress_calls; /* the service thread peeks at it from outside the gate */
    atomic_bool polling;        /* progress has something to look at */
    bool needs_application;     /* there is a problem to show, or cached memory to give up */
    bool chain_waits;           /* a shared queue has enough used buffers to repost */
    bool service_awake;         /* the service thread is serving, or has been woken */
    unsigned handshakes;        /* links that are connecting */
    bool leaving;               /* the service thread is to close every link, and stop */

    struct kit_list inbox;   /* received buffers, to deliver */
    struct kit_list done;    /* ops whose callback is due */
    struct kit_list waiting; /* peers with a backlog */
    struct kit_list rings;   /* polled rings */

    bool batching; /* of bursts: it is allowed, and is not resting */
    enum openib_watch watch;
    enum openib_watch watch_asked; /* since the service thread last relaxed it */

    unsigned device_count;
    unsigned port_count;
    struct openib_device *devices[OPENIB_MAX_PORTS];
    struct openib_port *ports[OPENIB_MAX_PORTS]; /* nearest first */

    struct openib_layout layout;
    struct kit_timers timers; /* they fire on the service thread */

    struct openib_name name;
    struct openib_card card;
    uint8_t card_bytes[OPENIB_CARD_MAX];
    size_t card_size;
};

extern struct openib_state openib __attribute__((visibility("hidden")));
extern mca_btl_base_module_t openib_module;
OPENIB_EXPORT extern mca_btl_base_component_t mca_btl_openib_component;

static inline void openib_enter(void)
{
    openib_gate_enter(&openib.gate);
}

static inline void openib_leave(void)
{
    openib_gate_leave(&openib.gate);
}

static inline unsigned openib_progress_calls(void)
{
    return atomic_load_explicit(&openib.progress_calls, memory_order_relaxed);
}

/* Leaves word for the next progress call of what only an application thread may do. */
static inline void openib_call_application(void)
{
    openib.needs_application = true;
    atomic_store_explicit(&openib.polling, true, memory_order_relaxed);
}

int openib_progress(void);

/* Shown with btl_base_verbose. Safe on any thread. */
void openib_log(int level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
