#include "opal/mca/btl/openib/btl_openib_watchdog.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_events.h"
#include "opal/mca/btl/openib/btl_openib_post.h"
#include "opal/mca/btl/openib/btl_openib_route.h"
#include "opal/mca/btl/openib/btl_openib_trouble.h"

/* Silence is counted in ticks, so that time for which this process was stopped does not count. */
#define TICKS_PER_SECOND 2

enum {
    STALL_SECONDS = 10,
    STALL_SECONDS_WITH_OTHER_RAIL = 3,
    HANDSHAKE_SECONDS = 8,

    CLOSED_SECONDS = 2,  /* between a peer's exit and the closing of its links, in either order */
    SILENT_SECONDS = 60, /* with recovery off */
};

static void tick(struct kit_timer *timer);
static struct kit_timer tick_timer = {.fire = tick};
static unsigned calls_at_last_tick;

void openib_watchdog_start(void)
{
    if (!tick_timer.armed) {
        kit_timers_arm(&openib.timers, &tick_timer,
                       kit_now_ns() + OPENIB_SECOND / TICKS_PER_SECOND);
    }
}

void openib_watchdog_stop(void)
{
    kit_timers_cancel(&openib.timers, &tick_timer);
}

static struct openib_link *ready_link_on(const struct openib_qp *qp)
{
    kit_list_for_each (node, &qp->links) {
        struct openib_link *link = kit_container_of(node, struct openib_link, qp_node);
        if (link->state == OPENIB_LINK_READY) {
            return link;
        }
    }
    return NULL;
}

static unsigned stall_seconds(const openib_peer_t *peer)
{
    int usual = peer->rail_count > 1 ? STALL_SECONDS_WITH_OTHER_RAIL : STALL_SECONDS;
    return (unsigned) MIN(usual, MAX(openib_params.recovery_timeout / 2, 2));
}

/* A peer that computes or is stopped still has an adapter that answers, so silence means the path.
 * The device may retry for ever, so we do not wait for it to give up. */
static void check_qp(struct openib_qp *qp)
{
    qp->advancing = qp->completed;
    qp->completed = false;
    struct openib_link *link = ready_link_on(qp);
    if (qp->advancing || kit_list_empty(&qp->posted) || !link) {
        qp->stalled_ticks = 0;
        return;
    }
    if (qp->unsignalled > 0) {
        openib_post_probe(link);
    }
    unsigned seconds = stall_seconds(link->peer);
    if (++qp->stalled_ticks > seconds * TICKS_PER_SECOND && openib_params.recovery_timeout) {
        char cause[OPENIB_CAUSE_MAX];
        snprintf(cause, sizeof(cause), "the peer's adapter did not answer for %u s", seconds);
        openib_qp_break(qp, cause);
    }
}

static void check_handshake(struct openib_link *link, uint64_t now)
{
    /* Longer each time, lest a crowded start be cut short again and again. */
    unsigned seconds = HANDSHAKE_SECONDS << MIN(link->path->failures / 2, 2);
    if (now - link->created_at > seconds * OPENIB_SECOND) {
        char cause[OPENIB_CAUSE_MAX];
        snprintf(cause, sizeof(cause), "%s: the handshake got no answer for %u s",
                 link->port->offers[link->cpc_index].name, seconds);
        openib_link_end(link, cause);
    }
}

static unsigned silence_allowed(const openib_peer_t *peer)
{
    if (openib_params.recovery_timeout) {
        return (unsigned) openib_params.recovery_timeout;
    }
    return peer->interrupted ? CLOSED_SECONDS : SILENT_SECONDS;
}

static void check_peer(openib_peer_t *peer, uint64_t now)
{
    bool advancing = false;
    kit_list_for_each (node, &peer->links) {
        struct openib_link *link = kit_container_of(node, struct openib_link, peer_node);
        if (link->state == OPENIB_LINK_CONNECTING) {
            check_handshake(link, now);
        }
        advancing |= link->state == OPENIB_LINK_READY && link->qp->advancing;
    }
    if (peer->gone && ++peer->ticks_gone > CLOSED_SECONDS * TICKS_PER_SECOND) {
        openib_peer_end_links(peer); /* the news of their closing was lost */
    }
    if (peer->rail_count > 1) {
        openib_route_seek_better(peer);
    }
    if (advancing || !openib_peer_has_work(peer)) {
        peer->silent_ticks = 0;
    } else if (++peer->silent_ticks > silence_allowed(peer) * TICKS_PER_SECOND) {
        openib_trouble_fail(peer, "unreachable");
    }
}

void openib_widen_full_windows(const struct openib_rq *rq)
{
    kit_list_for_each (peer_node, &openib_peers) {
        kit_list_for_each (node, &kit_container_of(peer_node, openib_peer_t, node)->links) {
            struct openib_link *link = kit_container_of(node, struct openib_link, peer_node);
            if (link->state == OPENIB_LINK_READY && link->rq && (!rq || link->rq == rq) &&
                link->granted == (uint16_t) link->arrived) {
                openib_rq_review(link);
            }
        }
    }
}

/* Repairs what a verb that failed, or an event that was lost, may have left undone. */
static void check_devices(void)
{
    for (unsigned i = 0; i < openib.port_count; i++) {
        if (!openib.ports[i]->active) {
            openib_port_refresh(openib.ports[i]);
        }
    }
    for (unsigned i = 0; i < openib.device_count; i++) {
        kit_list_for_each (node, &openib.devices[i]->shared_queues) {
            openib_rq_repost(kit_container_of(node, struct openib_rq, node));
        }
    }
    openib_events_arm();
}

static void tick(struct kit_timer *timer)
{
    (void) timer;
    check_devices();
    kit_list_for_each (node, &openib_qps) {
        check_qp(kit_container_of(node, struct openib_qp, node));
    }
    uint64_t now = kit_now_ns();
    kit_list_for_each (node, &openib_peers) {
        check_peer(kit_container_of(node, openib_peer_t, node), now);
    }
    /* Programs count on a few sends completing while their receiver computes. */
    if (calls_at_last_tick == openib_progress_calls()) {
        openib_widen_full_windows(NULL);
    }
    calls_at_last_tick = openib_progress_calls();
    openib_links_reap(false);
    openib_watchdog_start();
}
