/* Peers, and the engine that has them. A peer is kept for good, so that its streams never start
 * again from zero. */
#ifndef ENGINE_PEER_PEER_H
#define ENGINE_PEER_PEER_H

#include "opal/mca/common/kit/hash.h"
#include "opal/mca/common/verbena/engine/cm/remote.h"
#include "opal/mca/common/verbena/engine/locked.h"

/* The numbers that make delivery exactly once and in order, whichever connection is used. */
struct sequence {
    uint16_t next;
    uint16_t expected;
    struct kit_list early; /* buffers that overtook an earlier message on another connection */
};

/* One lane's messages to and from a peer. */
struct stream {
    struct conn *conn; /* where messages go; NULL whenever that needs deciding again */
    struct sequence messages;
    struct conn *last_conn; /* where they went last */
};

/* Sends since the last progress call. */
struct burst {
    struct op *batch;  /* while more may join it; it follows all of the backlog */
    unsigned room;     /* in messages */
    uint32_t capacity; /* in bytes */
    uint32_t shortest; /* message that may join */
    unsigned length;
    unsigned last_length;
    unsigned epoch;
};

/* For the watchdog, which looks only at peers that have had traffic lately. */
struct vigil {
    struct kit_list node;
    uint64_t use;
    unsigned silent_ticks;
    uint8_t gone_ticks;
    uint8_t news_ticks; /* for so long it is worth telling the peer that a port of ours is down */
};

struct verbena_peer {
    struct remote remote;
    struct verbena_engine *engine;

    /* Invariant: these three never wait for each other, and none holds a registered buffer. */
    struct kit_list backlog; /* messages, in order over all lanes, so a PML has little to reorder */
    struct kit_list control;
    struct kit_list transfers;
    struct kit_list waiting_node;
    struct burst burst;

    struct sequence control_sequence; /* they share the control lane's connection */
    struct kit_list atomics;          /* waiting for the peer's processor to answer */
    unsigned transfers_out;           /* posted, or among `atomics` */
    uint8_t next_kind;                /* of the three, the one whose turn it is */
    bool has_our_modex;
    bool has_our_goodbye;

    struct vigil vigil;
    struct kit_list node;
    struct stream streams[];
};

struct handler {
    verbena_handler_fn *handle;
    void *context;
    bool locked;
};

struct verbena_engine {
    struct context context;
    struct kit_list inbox;   /* received buffers, to deliver */
    struct kit_list done;    /* completions that are due */
    struct kit_list waiting; /* peers with something to post, and a connection */
    bool batching;           /* of bursts: it is allowed, and is not resting */
    bool active;
    uint8_t control_lane;
    unsigned requests_taken; /* messages to service tags */
    struct verbena_awaited awaited;
    bool has_locked_handlers; /* and so have its peers */
    bool watches_loosely;     /* for urgent messages too, since the application does not go away */
    struct transfer *spare_transfer; /* saves the next one a malloc; may be NULL */

    /* Since the watchdog's last look. Without the second, stalled connections hold all buffers. */
    bool reserve_wanted;
    bool reserve_given;

    uint64_t reserve_given_at;

    struct rc rc;
    struct cm cm;
    struct mem mem;

    struct kit_list peers;
    struct kit_hash peers_by_name;
    struct kit_list watched;
    struct kit_timer watchdog;
    struct service *service;
    struct handler handlers[UINT8_MAX + 1];
};

static inline struct verbena_peer *peer_of(const struct remote *remote)
{
    return kit_container_of(remote, struct verbena_peer, remote);
}

static inline struct verbena_engine *engine_of(const struct rc *rc)
{
    return kit_container_of(rc, struct verbena_engine, rc);
}

static inline void engine_enter(struct verbena_engine *engine)
{
    engine_lock_enter(&engine->context.lock);
}

static inline void engine_leave(struct verbena_engine *engine)
{
    engine_lock_leave(&engine->context.lock);
}

/* Harmless on NULL. */
static inline void engine_complete(struct verbena_engine *engine,
                                   struct verbena_completion *completion)
{
    if (completion) {
        kit_list_push_back(&engine->done, &completion->node);
    }
}

/* Finds the peer or makes it. NULL without memory. */
struct verbena_peer *peer_get(struct verbena_engine *engine, struct verbena_name name);

/* Its queues are empty, and it has no connection. */
void peer_free(struct verbena_peer *peer);

/* Our modex data, which is always first, is worth a connection of its own only if the peer may need
 * it to answer: a locked handler cannot ask its host for it. */
static inline bool peer_has_control(const struct verbena_peer *peer)
{
    return !kit_list_empty(&peer->control) &&
           (peer->engine->has_locked_handlers ||
            kit_container_of(peer->control.prev, struct op, node)->tag != TAG_MODEX);
}

static inline bool peer_has_queued(const struct verbena_peer *peer)
{
    return !kit_list_empty(&peer->backlog) || peer_has_control(peer) ||
           !kit_list_empty(&peer->transfers) || peer->burst.batch;
}

/* Whether anything for the peer is unsent or unconfirmed. */
bool peer_has_work(const struct verbena_peer *peer);

/* The same, but for what waits at a fence for the peer's processor to answer. */
bool peer_needs_network(const struct verbena_peer *peer);

/* Has the watchdog look at it until it is idle. */
void peer_watch(struct verbena_peer *peer);

/* Has the next pump look at it. */
void peer_mark_waiting(struct verbena_peer *peer);

#endif
