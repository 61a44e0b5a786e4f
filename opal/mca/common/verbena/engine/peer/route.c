#include "opal/mca/common/verbena/engine/peer/route.h"

#include <sys/param.h>

#include "opal/mca/common/verbena/engine/base/diag.h"
#include "opal/mca/common/verbena/engine/cm/dial.h"
#include "opal/mca/common/verbena/engine/cm/drain.h"
#include "opal/mca/common/verbena/engine/cm/peer_error.h"
#include "opal/mca/common/verbena/engine/rc/post.h"

static struct conn *ready_conn(const struct conn_slot *slot, const struct rail *rail)
{
    struct conn *conn = slot && slot->conn && slot->conn->state == CONN_READY ? slot->conn : NULL;
    if (conn) {
        conn->remote_device = rail->remote_device; /* the passive end may not have known it */
    }
    return conn;
}

static struct conn *best_conn(struct verbena_peer *peer, unsigned lane)
{
    struct remote *remote = &peer->remote;
    for (const struct rail *rail = remote->rails; rail < remote->rails + remote->rail_count;
         rail++) {
        struct conn *conn = ready_conn(conn_slot_find(remote, rail, lane), rail);
        if (conn) {
            if (remote->interrupted && conn != peer->streams[lane].last_conn) {
                /* A peer that exits closes its connections one after another, which is no outage.
                 */
                remote->interrupted = !remote->closed_last;
                peer_error_skip_idleness(remote);
                peer_error_over(conn, true);
            }
            return conn;
        }
    }
    dial_want_lane(remote, lane);
    return NULL;
}

static struct conn *choose_for_stream(struct verbena_peer *peer, unsigned lane)
{
    struct stream *stream = &peer->streams[lane];
    struct conn *best = best_conn(peer, lane);
    struct conn *last = stream->last_conn;
    if (!best) {
        return NULL;
    }
    if (last && last != best && last->sq.in_flight > last->sq.unnumbered) {
        /* If those messages were lost, they would have to queue behind later ones. */
        post_seek_confirmation(last);
        return NULL;
    }
    if (!last || cm_conn_of(last)->slot != cm_conn_of(best)->slot) {
        diag_log(&peer->engine->context, 20, "messages to rank %u go by %s", peer->remote.name.vpid,
                 best->port->hca->name);
    }
    peer_watch(peer);
    stream->conn = best;
    stream->last_conn = best;
    return best;
}

struct conn *route_message(struct verbena_peer *peer, unsigned lane, size_t length)
{
    if (length > WIRE_SHORT_SIZE) {
        peer->remote.lanes_long |= 1U << lane;
    }
    struct conn *conn =
        peer->streams[lane].conn ? peer->streams[lane].conn : choose_for_stream(peer, lane);
    if (conn && length > conn->sq.longest) {
        drain_start(conn); /* the next one will have long buffers */
        return NULL;
    }
    return conn;
}

struct conn *route_transfer(struct verbena_peer *peer)
{
    return peer->streams[0].conn ? peer->streams[0].conn : best_conn(peer, 0);
}

struct conn *route_stripe(struct verbena_peer *peer, size_t size)
{
    struct remote *remote = &peer->remote;
    struct conn *idlest = NULL;
    double soonest = 0;
    bool more_coming = false;
    for (const struct rail *rail = remote->rails; rail < remote->rails + remote->rail_count;
         rail++) {
        struct conn_slot *slot =
            rail->stripes ? conn_slot_get(remote, rail->local, rail->remote, 0, false) : NULL;
        struct conn *conn = ready_conn(slot, rail);
        double done = conn ? (double) (conn->sq.transfer_bytes + size) / MAX(rail->speed, 1) : 0;
        if (conn && (!idlest || done < soonest)) {
            idlest = conn;
            soonest = done;
        } else if (slot && !conn) {
            dial_want_slot(remote, slot);
            more_coming |=
                slot->failures == 0 && slot->refusals == 0 && (slot->wanted || slot->conn);
        }
    }
    if (!idlest) {
        return route_transfer(peer);
    }
    /* Leave some pieces for a rail that is about to join. */
    if (more_coming && idlest->sq.transfer_bytes > 0) {
        post_seek_confirmation(idlest);
        return NULL;
    }
    return idlest;
}

void route_seek_better(struct verbena_peer *peer)
{
    struct remote *remote = &peer->remote;
    for (unsigned lane = 0; lane < peer->engine->context.config.layout.count; lane++) {
        const struct conn *conn = peer->streams[lane].last_conn;
        for (unsigned i = 0; conn && conn->state == CONN_READY && i < remote->rail_count; i++) {
            struct conn_slot *slot = conn_slot_find(remote, &remote->rails[i], lane);
            if (slot == cm_conn_of(conn)->slot) {
                break;
            }
            dial_want_slot(remote, slot);
        }
    }
}

void route_conn_changed(struct conn *conn)
{
    struct verbena_peer *peer = peer_of(conn->remote);
    conn->stream = &peer->streams[conn->lane];
    if (conn->stream->conn == conn || (conn->state == CONN_READY && conn_sends(conn))) {
        conn->stream->conn = NULL;
    }
    peer_watch(peer);
    if (peer_has_queued(peer) || !kit_list_empty(&peer->control) || peer->vigil.news_ticks) {
        peer_mark_waiting(peer);
    }
}

void route_conn_freed(struct conn *conn)
{
    if (conn->stream && conn->stream->last_conn == conn) {
        conn->stream->last_conn = NULL;
    }
}
