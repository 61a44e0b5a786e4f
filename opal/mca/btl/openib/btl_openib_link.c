#include "opal/mca/btl/openib/btl_openib_link.h"

#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_post.h"
#include "opal/mca/btl/openib/btl_openib_ring.h"
#include "opal/mca/btl/openib/btl_openib_route.h"
#include "opal/mca/btl/openib/btl_openib_service.h"
#include "opal/mca/btl/openib/btl_openib_watchdog.h"

/* Lets the device finish flushing a stopped QP's requests. */
#define LINGER (50 * OPENIB_MS)

static struct openib_link *no_links[1];
struct openib_link_table openib_link_table = {.slots = no_links};
static uint32_t link_count;
static uint32_t last_id;

static struct kit_list ended = KIT_LIST_INITIALIZER(ended);
static struct kit_list closed = KIT_LIST_INITIALIZER(closed);

static void reap_due(struct kit_timer *timer);
static struct kit_timer reap_timer = {.fire = reap_due};

static void replace_table(struct openib_link **slots, uint32_t mask)
{
    if (openib_link_table.slots != no_links) {
        free(openib_link_table.slots);
    }
    openib_link_table = (struct openib_link_table){slots, mask};
}

static bool grow_table(void)
{
    uint32_t mask = openib_link_table.mask << 1 | 63;
    struct openib_link **slots =
        mask <= OPENIB_LINK_ID_MASK ? calloc(mask + 1, sizeof(*slots)) : NULL;
    if (!slots) {
        return false;
    }
    for (uint32_t i = 0; i <= openib_link_table.mask; i++) {
        struct openib_link *link = openib_link_table.slots[i];
        if (link) {
            slots[link->id & mask] = link;
        }
    }
    replace_table(slots, mask);
    return true;
}

static bool assign_id(struct openib_link *link)
{
    if (link_count >= openib_link_table.mask / 2 && !grow_table()) {
        return false;
    }
    do {
        last_id = (last_id + 1) & OPENIB_LINK_ID_MASK;
    } while (last_id == 0 || openib_link_table.slots[last_id & openib_link_table.mask]);
    link->id = last_id;
    openib_link_table.slots[last_id & openib_link_table.mask] = link;
    link_count++;
    return true;
}

static void unpair(const struct openib_link *link)
{
    kit_list_for_each (node, &link->peer->links) {
        struct openib_link *other = kit_container_of(node, struct openib_link, peer_node);
        other->carrier = other->carrier == link ? NULL : other->carrier;
        other->credited = other->credited == link ? NULL : other->credited;
    }
}

static void destroy(struct openib_link *link)
{
    unpair(link);
    openib_qp_leave(link);
    openib_ring_destroy(link);
    if (link->rq) {
        openib_rq_dismiss(link);
    }
    if (link->cell) {
        openib_cell_return(link->port->device, link->cell);
    }
    if (link->stream->last_link == link) {
        link->stream->last_link = NULL;
    }
    if (link->id) {
        openib_link_table.slots[link->id & openib_link_table.mask] = NULL;
        link_count--;
    }
    kit_list_remove(&link->peer_node);
    kit_list_remove(&link->node);
    free(link);
}

/* Each of these names the step that it failed in, and leaves the undoing to destroy(). */
static int equip_to_receive(struct openib_link *link, const char **step)
{
    struct openib_device *device = link->port->device;
    const struct openib_lane *lane = &openib.layout.lanes[link->path->lane];
    *step = "creating a receive queue";
    link->rq = openib_rq_shares(device, lane) ? openib_rq_shared(device, lane)
                                              : openib_rq_private(device, lane);
    if (!link->rq) {
        return -errno;
    }
    if (!openib.layout.xrc) {
        *step = "creating a QP";
        int error = openib_qp_create(link, IBV_QPT_RC);
        if (error) {
            return error;
        }
        link->rq->qp = link->rq->shared ? NULL : link->qp->verbs;
    }
    *step = "posting receive buffers";
    return openib_rq_admit(link);
}

static int equip(struct openib_link *link, const char **step)
{
    *step = "creating a completion queue";
    int error = openib_device_start(link->port->device);
    if (error) {
        return error;
    }
    *step = "registering send buffers";
    error = openib_pools_stock();
    if (error) {
        return error;
    }
    link->cell = openib_cell_take(link->port->device);
    if (!link->cell) {
        return -errno;
    }
    *link->cell->status = (struct openib_status){.link_id = htole32(link->id)};
    return openib.layout.xrc && link->cpc.active ? 0 : equip_to_receive(link, step);
}

struct openib_link *openib_link_create(openib_peer_t *peer, struct openib_path *path, bool active,
                                       char *problem, size_t size)
{
    struct openib_link *link = calloc(1, sizeof(*link));
    if (!link) {
        snprintf(problem, size, "allocating a connection: %s", strerror(ENOMEM));
        return NULL;
    }
    link->peer = peer;
    link->path = path;
    link->port = openib.ports[path->local];
    link->stream = &peer->streams[path->lane];
    link->duplex = openib_peer_duplex(peer);
    link->credited = link->duplex ? link : NULL;
    link->created_at = kit_now_ns();
    link->request =
        (struct ibv_send_wr){.sg_list = &link->sge, .num_sge = 1, .opcode = IBV_WR_SEND};
    link->cpc = (mca_cpc_link_t){.port = &link->port->cpc,
                                 .peer_jobid = peer->name.jobid,
                                 .peer_vpid = peer->name.vpid,
                                 .active = active};
    kit_list_init(&link->node);
    kit_list_push_back(&peer->links, &link->peer_node);

    const char *step = "allocating a connection";
    int error = assign_id(link) ? equip(link, &step) : -ENOMEM;
    if (error) {
        snprintf(problem, size, "%s on %s: %s", step, link->port->hca.name, strerror(-error));
        destroy(link);
        return NULL;
    }
    path->link = link;
    openib.handshakes++;
    atomic_store_explicit(&openib.polling, true, memory_order_relaxed);
    openib_watchdog_start();
    return link;
}

struct openib_link_info openib_link_describe(const struct openib_link *link)
{
    return (struct openib_link_info){
        .id = link->id,
        .credit = link->granted,
        .status_address = (uintptr_t) link->cell->status,
        .status_key = link->cell->status_key,
        .srq_number = link->rq ? link->rq->srq_number : 0,
    };
}

static void count_as_connected(struct openib_link *link)
{
    struct openib_counters *counters = &link->port->counters;
    unsigned port_bit = 1U << link->port->index;
    counters->peers += !(link->peer->ports_met & port_bit);
    link->peer->ports_met |= port_bit;
    counters->cpcs_used |= 1U << link->cpc_index;
    if (!link->qp->counted && link->qp->verbs->qp_type != IBV_QPT_XRC_RECV) {
        link->qp->counted = true;
        if (++counters->qps > counters->most_qps) {
            counters->most_qps = counters->qps;
        }
    }
}

static void become_ready(struct openib_link *link)
{
    if (link->state != OPENIB_LINK_CONNECTING || !link->established ||
        (openib_link_sends(link) && !link->greeted)) {
        return;
    }
    link->state = OPENIB_LINK_READY;
    openib.handshakes--;
    count_as_connected(link);
    openib_log(20, "link %u to rank %u is ready on %s", link->id, link->peer->name.vpid,
               link->port->hca.name);
    if (link->duplex && link->cpc.active) {
        openib_post_hello(link, link);
    }
    openib_route_link_ready(link);
}

void openib_link_establish(struct openib_link *link)
{
    link->established = true;
    become_ready(link);
}

void openib_link_greet(struct openib_link *link, const struct openib_link_info *remote)
{
    link->greeted = true;
    link->remote = *remote;
    link->remote_route = remote->id << 8;
    link->request.qp_type.xrc.remote_srqn = remote->srq_number;
    openib_link_learn_credit(link, remote->credit);
    become_ready(link);
}

void openib_link_end(struct openib_link *link, const char *cause)
{
    if (link->state >= OPENIB_LINK_ENDED) {
        return;
    }
    openib_log(20, "link %u to rank %u ends: %s", link->id, link->peer->name.vpid,
               cause ? cause : "it is no longer needed");
    openib_route_link_ended(link, cause);
    openib.handshakes -= link->state == OPENIB_LINK_CONNECTING;
    link->state = OPENIB_LINK_ENDED;
    link->cell->status->link_id = 0;
    kit_list_push_back(&ended, &link->node);
    openib_service_wake();
}

void openib_link_end_by_peer(struct openib_link *link)
{
    if (link->state < OPENIB_LINK_ENDED) {
        openib_link_end(link, "the peer closed the connection");
        link->peer->closed_last = true;
        openib_route_hold_off(link->path, 100 * OPENIB_MS);
    }
}

static void close_link(struct openib_link *link)
{
    if (link->module) {
        link->module->close(link->module, &link->cpc);
    }
    link->state = OPENIB_LINK_CLOSED;
    link->closed_at = kit_now_ns();
    kit_list_push_back(&closed, &link->node);
    if (link->rq) {
        link->rq->qp = NULL;
    }
    if (link->qp && link->qp->verbs->qp_type == IBV_QPT_XRC_RECV) {
        openib_qp_leave(link);
    } else if (link->qp) {
        openib_qp_shut_if_unused(link->qp);
    }
}

bool openib_links_close_ended(void)
{
    bool any = !kit_list_empty(&ended);
    for (struct kit_list *node; (node = kit_list_pop_front(&ended));) {
        close_link(kit_container_of(node, struct openib_link, node));
    }
    if (any) {
        kit_timers_arm(&openib.timers, &reap_timer, kit_now_ns() + LINGER);
    }
    return any;
}

/* Closing our end of an XRC link does not stop the shared QP, so the sender may still be told that
 * a message on it arrived. It has moved on only when a later link of the stream has been used. */
static bool may_still_receive(const struct openib_link *link)
{
    if (!openib.layout.xrc || link->cpc.active || link->peer->gone) {
        return false;
    }
    for (const struct kit_list *node = link->peer_node.next; node != &link->peer->links;
         node = node->next) {
        const struct openib_link *later = kit_container_of(node, struct openib_link, peer_node);
        if (later->stream == link->stream && later->arrived > 0) {
            return false;
        }
    }
    return true;
}

void openib_links_reap(bool all)
{
    uint64_t now = kit_now_ns();
    kit_list_for_each_safe (node, &closed) {
        struct openib_link *link = kit_container_of(node, struct openib_link, node);
        if (!all && (now - link->closed_at < LINGER || link->in_flight > 0)) {
            continue;
        }
        /* Leaving the QP drains its last completions, which may add to `unconsumed`. */
        openib_qp_leave(link);
        if (all || (link->unconsumed == 0 && !may_still_receive(link))) {
            destroy(link);
        }
    }
    if (all) {
        kit_timers_cancel(&openib.timers, &reap_timer);
        replace_table(no_links, 0);
    }
}

static void reap_due(struct kit_timer *timer)
{
    (void) timer;
    openib_drain();
    openib_links_reap(false);
}
