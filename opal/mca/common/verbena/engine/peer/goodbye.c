/* The calls with which an engine leaves peers that go on without it. */
#include "opal/mca/common/verbena/engine/cm/lifecycle.h"
#include "opal/mca/common/verbena/engine/peer/completion.h"
#include "opal/mca/common/verbena/engine/peer/control.h"
#include "opal/mca/common/verbena/engine/peer/pump.h"
#include "opal/mca/common/verbena/engine/rc/post.h"

static bool stays_behind(const struct verbena_peer *peer, bool own_job)
{
    const struct remote *remote = &peer->remote;
    return !remote->gone && remote->rail_count > 0 && !remote_is_self(remote) &&
           (own_job || remote->name.jobid != peer->engine->context.config.name.jobid);
}

static bool has_open_conn(const struct verbena_peer *peer)
{
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        if (conn->state < CONN_ENDED) {
            return true;
        }
    }
    return false;
}

/* Whoever sees its goodbye confirmed closes the connections. The other waits for that, since
 * leaving at once could take the confirmation with it. */
static bool is_settled(struct verbena_peer *peer, bool own_job)
{
    if (peer->has_our_goodbye && !peer_has_work(peer)) {
        peer->remote.gone = true;
        conns_end_all(&peer->remote);
        return true;
    }
    if (peer->remote.gone && !peer->has_our_goodbye) {
        return !has_open_conn(peer);
    }
    if (!peer->remote.gone && !stays_behind(peer, own_job)) {
        return true;
    }
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        if (conn->sq.in_flight > 0) {
            post_seek_confirmation(conn);
        }
    }
    return peer->remote.gone ? !has_open_conn(peer) : !peer_has_work(peer);
}

bool verbena_settle(struct verbena_engine *engine, bool own_job)
{
    bool settled = true;
    engine_enter(engine);
    engine->context.has_news = false; /* a host that is leaving attends by itself */
    completion_drain(engine);
    /* A peer may be waiting for credit to send what we will never receive. */
    receive_discard_inbox(engine);
    pump_all(engine);
    kit_list_each (peer, &engine->watched, struct verbena_peer, vigil.node) {
        settled &= is_settled(peer, own_job);
    }
    engine_leave(engine);
    return settled;
}

struct verbena_peer *verbena_next_stranger(struct verbena_engine *engine,
                                           struct verbena_peer *previous)
{
    engine_enter(engine);
    struct verbena_peer *peer = previous;
    do {
        peer = peer ? kit_list_next(&engine->peers, peer, struct verbena_peer, node)
                    : kit_list_first(&engine->peers, struct verbena_peer, node);
    } while (peer && (peer->remote.has_modex || peer->remote.gone || !peer->remote.ports_met));
    engine_leave(engine);
    return peer;
}

void verbena_say_goodbye(struct verbena_engine *engine, bool own_job)
{
    engine_enter(engine);
    kit_list_each (peer, &engine->peers, struct verbena_peer, node) {
        if (stays_behind(peer, own_job) && peer->remote.ports_met) {
            peer->has_our_goodbye = control_send(peer, TAG_GOODBYE, "", 0, true);
        }
    }
    engine_leave(engine);
}
