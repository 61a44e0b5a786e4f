#include "opal/mca/btl/openib/btl_openib_route.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_connect.h"
#include "opal/mca/btl/openib/btl_openib_post.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_service.h"
#include "opal/mca/btl/openib/btl_openib_trouble.h"
#include "opal/mca/btl/openib/btl_openib_watchdog.h"

/* How long a handshake has before the next rail is tried beside it. */
#define HEAD_START OPENIB_SECOND

/* The delay after a failure doubles, up to a bound that depends on how much the path is missed. */
#define FIRST_DELAY          (5 * OPENIB_MS)
#define LONGEST_IF_NEEDED    (500 * OPENIB_MS)
#define LONGEST_IF_IT_WORKED (2 * OPENIB_SECOND)
#define LONGEST_OTHERWISE    (60 * OPENIB_SECOND)

static void attend(openib_peer_t *peer)
{
    kit_timers_arm(&openib.timers, &peer->route_timer, 0);
    openib_service_wake();
    atomic_store_explicit(&openib.polling, true, memory_order_relaxed);
}

static struct openib_link *ready_link(const struct openib_path *path)
{
    return path && path->link && path->link->state == OPENIB_LINK_READY ? path->link : NULL;
}

static struct openib_link *best_link(openib_peer_t *peer, unsigned lane)
{
    struct openib_stream *stream = &peer->streams[lane];
    for (unsigned i = 0; i < peer->rail_count; i++) {
        struct openib_link *link = ready_link(openib_path_find(peer, &peer->rails[i], lane));
        if (link) {
            if (peer->interrupted && link != stream->last_link) {
                /* A peer that exits closes its links one after another, which is no outage. */
                peer->interrupted = !peer->closed_last;
                openib_trouble_over(link, true);
            }
            return link;
        }
    }
    if (!stream->wants_link) {
        stream->wants_link = true;
        attend(peer);
    }
    return NULL;
}

struct openib_link *openib_route_messages(openib_peer_t *peer, unsigned lane)
{
    struct openib_stream *stream = &peer->streams[lane];
    if (stream->link) {
        return stream->link;
    }
    struct openib_link *best = best_link(peer, lane);
    struct openib_link *last = stream->last_link;
    if (best && last && last != best && last->in_flight > last->messages_aside) {
        /* If those messages were lost, they would have to queue behind later ones. */
        if (last->qp->unsignalled > 0) {
            openib_post_probe(last);
        }
        return NULL;
    }
    if (best) {
        if (!last || last->path != best->path) {
            openib_log(20, "messages to rank %u go by %s", peer->name.vpid, best->port->hca.name);
        }
        stream->link = best;
        stream->last_link = best;
    }
    return best;
}

struct openib_link *openib_route_transfers(openib_peer_t *peer)
{
    return peer->streams[0].link ? peer->streams[0].link : best_link(peer, 0);
}

static void want(openib_peer_t *peer, struct openib_path *path)
{
    if (path && !path->link && !path->wanted && openib.ports[path->local]->active) {
        path->wanted = true;
        attend(peer);
    }
}

struct openib_link *openib_route_stripe(openib_peer_t *peer)
{
    struct openib_link *idlest = NULL;
    bool more_coming = false;
    for (const struct openib_rail *rail = peer->rails; rail < peer->rails + peer->rail_count;
         rail++) {
        struct openib_path *path =
            rail->stripes ? openib_path_get(peer, rail->local, rail->remote, 0, false) : NULL;
        struct openib_link *link = ready_link(path);
        if (link && (!idlest || link->transfer_bytes < idlest->transfer_bytes)) {
            idlest = link;
        } else if (path && !link) {
            want(peer, path);
            more_coming |= path->failures == 0 && (path->wanted || path->link);
        }
    }
    if (!idlest) {
        return openib_route_transfers(peer);
    }
    /* Leave some pieces for a rail that is about to join. */
    return more_coming && idlest->transfer_bytes > 0 ? NULL : idlest;
}

void openib_route_seek_better(openib_peer_t *peer)
{
    for (unsigned lane = 0; lane < openib.layout.count; lane++) {
        const struct openib_link *link = peer->streams[lane].last_link;
        if (!link || link->state != OPENIB_LINK_READY) {
            continue;
        }
        for (unsigned i = 0; i < peer->rail_count; i++) {
            struct openib_path *path = openib_path_find(peer, &peer->rails[i], lane);
            if (path == link->path) {
                break;
            }
            want(peer, path);
        }
    }
}

void openib_route_link_ready(struct openib_link *link)
{
    link->path->failures = 0;
    link->path->not_before = 0;
    link->path->has_worked = true;
    link->peer->shortages = 0;
    if (openib_link_sends(link)) {
        link->stream->link = NULL;
        link->stream->wants_link = false;
        openib_trouble_over(link, link->cpc.active);
    }
}

static void count_failure(struct openib_path *path)
{
    path->failures++;
    path->failed_at = kit_now_ns();
}

void openib_route_link_ended(struct openib_link *link, const char *cause)
{
    openib_peer_t *peer = link->peer;
    link->path->link = NULL;
    if (link->stream->link == link) {
        link->stream->link = NULL;
    }
    if (cause && openib_link_sends(link) && !(peer->gone && link->state == OPENIB_LINK_READY)) {
        count_failure(link->path);
        openib_trouble_note(peer, link->path, cause);
        peer->interrupted |= link->state == OPENIB_LINK_READY;
        peer->closed_last = false;
    }
    if (link->stream->wants_link) {
        attend(peer);
    }
}

void openib_route_hold_off(struct openib_path *path, uint64_t duration)
{
    path->not_before = kit_now_ns() + duration;
}

static uint64_t retry_time(const struct openib_path *path, uint64_t longest)
{
    uint64_t delay = path->failures ? FIRST_DELAY << MIN(path->failures - 1, 20) : 0;
    return MAX(path->failed_at + MIN(delay, longest), path->not_before);
}

static void dial(openib_peer_t *peer, const struct openib_rail *rail, struct openib_path *path)
{
    path->wanted = false;
    if (!openib_connect(peer, rail, path)) {
        count_failure(path);
    }
}

/* Works down the rails until one has a fresh handshake. Returns when to look again. */
static uint64_t find_link(openib_peer_t *peer, unsigned lane, uint64_t now)
{
    uint64_t again = now + LONGEST_IF_NEEDED;
    for (const struct openib_rail *rail = peer->rails; rail < peer->rails + peer->rail_count;
         rail++) {
        struct openib_path *path = openib_path_get(peer, rail->local, rail->remote, lane, false);
        if (!path || !openib.ports[rail->local]->active) {
            continue;
        }
        if (!path->link && now >= retry_time(path, LONGEST_IF_NEEDED)) {
            dial(peer, rail, path);
        }
        if (!path->link) {
            again = MIN(again, retry_time(path, LONGEST_IF_NEEDED));
        }
        if (path->link ? now < path->link->created_at + HEAD_START && path->failures == 0
                       : now < path->not_before) {
            break;
        }
    }
    return again;
}

static uint64_t add_wanted_links(openib_peer_t *peer, unsigned lane, uint64_t now)
{
    uint64_t again = KIT_NEVER;
    for (const struct openib_rail *rail = peer->rails; rail < peer->rails + peer->rail_count;
         rail++) {
        struct openib_path *path = openib_path_find(peer, rail, lane);
        if (!path || !path->wanted) {
            continue;
        }
        uint64_t due =
            retry_time(path, path->has_worked ? LONGEST_IF_IT_WORKED : LONGEST_OTHERWISE);
        if (path->link) {
            path->wanted = false;
        } else if (now >= due) {
            dial(peer, rail, path);
        } else {
            again = MIN(again, due);
        }
    }
    return again;
}

void openib_route_timer_due(struct kit_timer *timer)
{
    openib_peer_t *peer = kit_container_of(timer, openib_peer_t, route_timer);
    openib_watchdog_start();
    if (openib_failed() || (peer->interrupted && !openib_params.recovery_timeout)) {
        return;
    }
    uint64_t now = kit_now_ns();
    uint64_t again = KIT_NEVER;
    for (unsigned lane = 0; lane < openib.layout.count; lane++) {
        struct openib_stream *stream = &peer->streams[lane];
        stream->wants_link &= openib_peer_has_work(peer);
        uint64_t needed = stream->wants_link ? find_link(peer, lane, now) : KIT_NEVER;
        uint64_t optional = peer->gone ? KIT_NEVER : add_wanted_links(peer, lane, now);
        again = MIN(again, MIN(needed, optional));
    }
    if (again != KIT_NEVER) {
        kit_timers_arm(&openib.timers, timer, again);
    }
}
