#include "opal/mca/common/verbena/engine/async/watchdog.h"

#include <stdio.h>
#include <sys/param.h>

#include "opal/mca/common/verbena/engine/async/events.h"
#include "opal/mca/common/verbena/engine/async/service.h"
#include "opal/mca/common/verbena/engine/cm/dial.h"
#include "opal/mca/common/verbena/engine/cm/drain.h"
#include "opal/mca/common/verbena/engine/cm/lifecycle.h"
#include "opal/mca/common/verbena/engine/cm/peer_error.h"
#include "opal/mca/common/verbena/engine/cm/port.h"
#include "opal/mca/common/verbena/engine/mem/pool.h"
#include "opal/mca/common/verbena/engine/mem/rcache.h"
#include "opal/mca/common/verbena/engine/peer/notice.h"
#include "opal/mca/common/verbena/engine/peer/receive.h"
#include "opal/mca/common/verbena/engine/peer/route.h"
#include "opal/mca/common/verbena/engine/rc/post.h"

/* Silence is counted in ticks, so that time for which this process was stopped does not count. */
#define TICKS(seconds) ((seconds) * (unsigned) (SECOND / WATCHDOG_TICK))

enum {
    STALL_SECONDS = 10,
    STALL_SECONDS_WITH_OTHER_RAIL = 3,
    STALL_SECONDS_IN_THE_WAY = 1,
    LAST_CHANCE_SECONDS = 2,
    WARNING_SECONDS = 10, /* as the message says */

    CLOSED_SECONDS = 2,  /* between a peer's exit and the closing of its connections, either way */
    SILENT_SECONDS = 60, /* with recovery off */
};

/* Whether others wait for the buffers or the QP that the connection has. */
static bool is_in_the_way(const struct verbena_peer *peer, const struct conn *conn)
{
    const struct verbena_engine *engine = peer->engine;
    if (peer->remote.device_atomics && peer->transfers_out > 0) {
        return false; /* a break might end the job */
    }
    return (engine->reserve_wanted && !engine->reserve_given) ||
           (conn->state != CONN_READY && cm_is_pressed(&engine->cm));
}

static unsigned stall_seconds(const struct verbena_peer *peer, const struct conn *conn)
{
    if (is_in_the_way(peer, conn)) {
        return STALL_SECONDS_IN_THE_WAY;
    }
    int usual = peer->remote.rail_count > 1 ? STALL_SECONDS_WITH_OTHER_RAIL : STALL_SECONDS;
    return (unsigned) MIN(usual, MAX(peer->engine->context.config.recovery_timeout / 2, 2));
}

static void give_up(struct qp *qp)
{
    char cause[CAUSE_MAX];
    snprintf(cause, sizeof(cause), "the peer's adapter did not answer for %u s",
             qp->stalled_ticks / TICKS(1));
    qp_break(qp, cause);
}

/* A peer that computes or is stopped still has an adapter that answers, so silence means the path.
 * The device may retry for ever, so we do not wait for it to give up. */
static void check_qp(const struct verbena_peer *peer, struct conn *conn)
{
    const struct verbena_engine *engine = peer->engine;
    struct qp *qp = conn->sq.qp;
    if (!qp || qp->checked_tick == engine->service->ticks) {
        return;
    }
    qp->checked_tick = engine->service->ticks;
    qp->advancing = qp->completed;
    qp->completed = false;
    if (qp->advancing || kit_list_empty(&qp->posted)) {
        qp->stalled_ticks = 0;
        return;
    }
    post_seek_confirmation(conn);
    if (++qp->stalled_ticks > TICKS(stall_seconds(peer, conn)) &&
        engine->context.config.recovery_timeout) {
        give_up(qp);
    }
}

/* An outage may have ended just now, and what began during it would go on waiting. */
static void take_last_chance(struct verbena_peer *peer)
{
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        if (conn->sq.qp && conn->sq.qp->stalled_ticks > 1) {
            give_up(conn->sq.qp);
        }
    }
    dial_afresh(&peer->remote);
}

static void give_up_on_peer(struct verbena_peer *peer)
{
    if (peer->has_our_goodbye) {
        peer->remote.gone = true; /* it has all that we sent, and has most likely left */
        peer_mark_waiting(peer);
    } else {
        peer_error_fail(&peer->remote, "unreachable");
    }
}

static void count_silence(struct verbena_peer *peer)
{
    unsigned timeout = (unsigned) peer->engine->context.config.recovery_timeout;
    unsigned without_recovery = peer->remote.interrupted ? CLOSED_SECONDS : SILENT_SECONDS;
    if (++peer->vigil.silent_ticks >
        TICKS(timeout ? timeout + LAST_CHANCE_SECONDS : without_recovery)) {
        give_up_on_peer(peer);
    } else if (timeout && peer->vigil.silent_ticks > TICKS(timeout)) {
        dial_drop_half_open(&peer->remote, WATCHDOG_TICK / 2);
        if (peer->vigil.silent_ticks == TICKS(timeout) + 1) {
            take_last_chance(peer);
        }
    } else if (peer->vigil.silent_ticks == TICKS(WARNING_SECONDS) && !peer->has_our_goodbye &&
               (!timeout || timeout > WARNING_SECONDS)) {
        peer_error_warn(&peer->remote);
    }
}

/* Counts the ticks for which a counter has stood still. */
static unsigned idle_ticks(struct idleness *idleness, uint64_t count)
{
    idleness->ticks = count == idleness->count ? MIN(idleness->ticks + 1, IDLE_TICKS) : 0;
    idleness->count = count;
    return idleness->ticks;
}

/* An answer or another lane may need the very room that this connection has. */
static bool waits_elsewhere(const struct conn *conn)
{
    struct verbena_peer *peer = peer_of(conn->remote);
    return conn->sq.in_flight == 0 && !peer->vigil.news_ticks &&
           (conn->remote->lanes_wanted || peer->transfers_out > 0);
}

/* What was lent to a busy sender comes back. True once it has. */
static bool reclaim_from(struct conn *conn, bool peer_is_idle)
{
    struct cm_conn *managed = cm_conn_of(conn);
    unsigned receiving = idle_ticks(&managed->receiving, conn->window.arrived);
    unsigned sending = idle_ticks(&managed->sending, conn->credits.sent + conn->sq.transfers);
    if (receiving > 0) {
        window_rest(conn);
    }
    if (receiving >= IDLE_TICKS / 2) {
        window_shrink(conn);
    }
    if (conn->state == CONN_READY && conn_sends(conn)) {
        if (sending > 0 && receiving > 0 && (managed->transient || conn->other_end.transient) &&
            (peer_is_idle || waits_elsewhere(conn))) {
            drain_start(conn);
        } else if (peer_is_idle && sending == IDLE_TICKS && !notice_return_credit(conn)) {
            return false;
        }
    }
    return MIN(sending, receiving) == IDLE_TICKS && conn->state != CONN_DRAINING &&
           !(conn->remote->gone && conn->state < CONN_ENDED);
}

/* Only its next message has an idle peer watched again. */
static void check_idleness(struct verbena_peer *peer)
{
    bool idle = !peer_has_work(peer) && !peer->vigil.news_ticks;
    bool dormant = idle;
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        dormant &= reclaim_from(conn, idle);
    }
    if (dormant) {
        kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
            conn->stream->conn = NULL;
            conn->window.until_review = 1;
        }
        kit_list_remove(&peer->vigil.node);
    }
}

/* We cannot dial a peer without its modex data, so its silence proves nothing until the host has
 * tried to get that. True while the host has yet to attend. */
static bool ask_host_about(const struct verbena_peer *peer, bool host_is_due)
{
    struct context *context = &peer->engine->context;
    if (peer->remote.has_modex) {
        return false;
    }
    context->has_news = true;
    context_start_polling(context);
    return host_is_due;
}

static void check_peer(struct verbena_peer *peer, bool host_is_due)
{
    struct remote *remote = &peer->remote;
    struct vigil *vigil = &peer->vigil;
    bool advancing = remote->answered;
    bool excused = remote->put_off || !kit_list_empty(&remote->queue_node);
    bool slow = false;
    uint64_t use = 0;
    uint64_t arrived = 0;
    kit_list_each (conn, &remote->conns, struct conn, sibling_node) {
        check_qp(peer, conn);
        excused &= conn->state != CONN_CONNECTING || !conn->cpc.active;
        slow |= conn_is_merely_slow(conn);
        advancing |= conn_is_up(conn) && conn->sq.qp->advancing;
        use += conn_use(conn);
        arrived += conn->window.arrived;
    }
    if (advancing || arrived > remote->arrived) {
        remote->heard_at = context_now(&peer->engine->context);
    }
    remote->arrived = arrived;
    remote->put_off = remote->answered = false;
    vigil->news_ticks -= vigil->news_ticks > 0;
    if (remote->gone && ++vigil->gone_ticks > TICKS(CLOSED_SECONDS)) {
        conns_end_all(remote); /* the news of their closing was lost */
    }
    if (remote->rail_count > 1 && use != vigil->use) {
        route_seek_better(peer);
    }

    if (advancing || !peer_needs_network(peer)) {
        vigil->silent_ticks = 0;
    } else if (!ask_host_about(peer, host_is_due) && !excused && !slow) {
        count_silence(peer);
    }
    vigil->use = use;
    check_idleness(peer);
}

/* Repairs what a verb that failed, or an event that was lost, may have left undone. */
static void check_devices(struct verbena_engine *engine)
{
    for (unsigned i = 0; i < engine->rc.port_count; i++) {
        if (!engine->rc.ports[i]->active) {
            port_refresh(engine->rc.ports[i]);
        }
    }
    rqs_repost(&engine->rc, true);
    events_arm(engine);
}

void watchdog_tick(struct kit_timer *timer)
{
    struct verbena_engine *engine = kit_container_of(timer, struct verbena_engine, watchdog);
    struct service *service = engine->service;
    service->ticks++;
    check_devices(engine);
    bool host_is_due = engine->context.has_news;
    kit_list_each_safe (peer, &engine->watched, struct verbena_peer, vigil.node) {
        check_peer(peer, host_is_due);
    }
    engine->reserve_wanted = engine->reserve_given = false;
    pools_relax(&engine->mem);
    rcache_evict(engine->mem.cache, 0); /* what the application has released */

    /* Programs count on a few sends completing while their receiver computes. */
    if (service->calls_at_last_tick == context_progress_calls(&engine->context)) {
        receive_widen_full_windows(engine, NULL);
    }
    service->calls_at_last_tick = context_progress_calls(&engine->context);
    conns_reap(&engine->cm, false);
    context_schedule(&engine->context, timer, WATCHDOG_TICK);
}
