#include "opal/mca/btl/openib/btl_openib_peer.h"

#include "opal/mca/btl/openib/btl_openib_link.h"
#include "opal/mca/btl/openib/btl_openib_op.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_route.h"
#include "opal/mca/common/kit/hash.h"

struct kit_list openib_peers = KIT_LIST_INITIALIZER(openib_peers);
static struct kit_hash by_name;

openib_peer_t *openib_peer_get(struct openib_name name)
{
    openib_peer_t *peer = kit_hash_get(&by_name, &name, sizeof(name));
    if (peer) {
        return peer;
    }
    peer = calloc(1, sizeof(*peer) + openib.layout.count * sizeof(*peer->streams));
    if (!peer || kit_hash_put(&by_name, &name, sizeof(name), peer) != 0) {
        free(peer);
        return NULL;
    }
    peer->name = name;
    kit_list_init(&peer->backlog);
    kit_list_init(&peer->transfers);
    kit_list_init(&peer->atomics);
    kit_list_init(&peer->waiting_node);
    kit_list_init(&peer->paths);
    kit_list_init(&peer->links);
    kit_timer_init(&peer->route_timer, openib_route_timer_due);
    for (unsigned lane = 0; lane < openib.layout.count; lane++) {
        kit_list_init(&peer->streams[lane].early);
    }
    kit_list_push_back(&openib_peers, &peer->node);
    return peer;
}

static struct openib_path *find_path(const openib_peer_t *peer, unsigned local, unsigned remote,
                                     unsigned lane, bool inbound)
{
    kit_list_for_each (node, &peer->paths) {
        struct openib_path *path = kit_container_of(node, struct openib_path, node);
        if (path->local == local && path->remote == remote && path->lane == lane &&
            path->inbound == inbound) {
            return path;
        }
    }
    return NULL;
}

struct openib_path *openib_path_find(const openib_peer_t *peer, const struct openib_rail *rail,
                                     unsigned lane)
{
    return find_path(peer, rail->local, rail->remote, lane, false);
}

struct openib_path *openib_path_get(openib_peer_t *peer, unsigned local, unsigned remote,
                                    unsigned lane, bool inbound)
{
    struct openib_path *path = find_path(peer, local, remote, lane, inbound);
    if (path) {
        return path;
    }
    path = calloc(1, sizeof(*path));
    if (path) {
        path->local = (uint8_t) local;
        path->remote = (uint8_t) remote;
        path->lane = (uint8_t) lane;
        path->inbound = inbound;
        kit_list_push_back(&peer->paths, &path->node);
    }
    return path;
}

static void list_ports(const struct openib_card *card, char *text, size_t size)
{
    text[0] = '\0';
    for (const struct openib_card_port *port = card->ports; port < card->ports + card->port_count;
         port++) {
        const char *family = port->network.family == AF_INET    ? ", IPv4"
                             : port->network.family == AF_INET6 ? ", IPv6"
                                                                : "";
        size_t used = strlen(text);
        snprintf(text + used, size - used, "\n    %s (%s%s):", port->name,
                 hca_link_name(port->link), family);
        for (unsigned i = 0; i < port->cpc_count; i++) {
            used = strlen(text);
            snprintf(text + used, size - used, " %s", port->cpcs[i].name);
        }
    }
}

static void pair_ports(openib_peer_t *peer)
{
    peer->rail_count = openib_rails_pair(&openib.card, peer->card,
                                         openib_name_lower(openib.name, peer->name), peer->rails);
    for (unsigned i = 0; i < peer->rail_count; i++) {
        peer->stripe_count += peer->rails[i].stripes;
    }
    static bool warned;
    if (peer->rail_count == 0 && !warned) {
        char ours[600];
        char theirs[600];
        list_ports(&openib.card, ours, sizeof(ours));
        list_ports(peer->card, theirs, sizeof(theirs));
        openib_warn("no common rail", OPENIB_FACTS(ours, openib_peer_text(peer), theirs));
        warned = true;
    }
}

void openib_peer_read_card(openib_peer_t *peer)
{
    struct openib_card *card = malloc(sizeof(*card));
    if (!card) {
        openib_fail_resources("allocating a peer: out of memory");
        return;
    }
    int error = openib_card_decode(peer->card_bytes, peer->card_size, card);
    if (error) {
        free(card);
        openib_fail("bad peer data",
                    OPENIB_FACTS(openib_peer_text(peer),
                                 error == -EPROTONOSUPPORT
                                     ? "its modex data is of another version of Verbena"
                                     : "its modex data is malformed"));
        return;
    }
    peer->card = card;
    if (strcmp(card->shape, openib.card.shape) != 0) {
        openib_fail("queues differ",
                    OPENIB_FACTS(openib.card.queues, openib_peer_text(peer), card->queues));
        return;
    }
    pair_ports(peer);
}

bool openib_peer_has_work(const openib_peer_t *peer)
{
    kit_list_for_each (node, &peer->links) {
        if (kit_container_of(node, struct openib_link, peer_node)->in_flight > 0) {
            return true;
        }
    }
    return !kit_list_empty(&peer->backlog) || !kit_list_empty(&peer->transfers);
}

const char *openib_peer_text(const openib_peer_t *peer)
{
    static char text[320];
    snprintf(text, sizeof(text), "rank %u%s on %s", peer->name.vpid,
             peer->name.jobid == openib.name.jobid ? "" : " of another job",
             peer->card ? peer->card->host : "an unknown host");
    return text;
}

void openib_peer_end_links(openib_peer_t *peer)
{
    kit_list_for_each (node, &peer->links) {
        openib_link_end(kit_container_of(node, struct openib_link, peer_node), NULL);
    }
}

void openib_peers_free(void)
{
    for (struct kit_list *node; (node = kit_list_pop_front(&openib_peers));) {
        openib_peer_t *peer = kit_container_of(node, openib_peer_t, node);
        kit_timers_cancel(&openib.timers, &peer->route_timer);
        kit_list_remove(&peer->waiting_node);
        openib_ops_discard(&peer->backlog);
        openib_ops_discard(&peer->transfers);
        openib_ops_discard(&peer->atomics);
        for (struct kit_list *path; (path = kit_list_pop_front(&peer->paths));) {
            free(kit_container_of(path, struct openib_path, node));
        }
        free(peer->trouble);
        free(peer->card);
        free(peer->card_bytes);
        free(peer);
    }
    kit_hash_clear(&by_name);
}
