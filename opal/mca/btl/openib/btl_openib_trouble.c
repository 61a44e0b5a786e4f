#include "opal/mca/btl/openib/btl_openib_trouble.h"

#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"

/* With the delays between attempts, long enough for closed links and cached memory to be freed. */
#define MOST_SHORTAGES 9

void openib_trouble_note(openib_peer_t *peer, const struct openib_path *path, const char *cause)
{
    if (!peer->trouble) {
        peer->trouble = calloc(1, sizeof(*peer->trouble));
    }
    struct openib_trouble *trouble = peer->trouble;
    if (!trouble) {
        return;
    }
    if (!trouble->path) {
        trouble->path = path;
        trouble->since = kit_now_ns();
        snprintf(trouble->first_cause, sizeof(trouble->first_cause), "%s", cause);
    }
    snprintf(trouble->last_cause, sizeof(trouble->last_cause), "%s", cause);
}

void openib_trouble_shortage(openib_peer_t *peer, const struct openib_path *path, const char *cause)
{
    openib_log(10, "%s", cause);
    openib_trouble_note(peer, path, cause);
    openib_registrations_request_eviction();
    kit_list_for_each (node, &peer->links) {
        const struct openib_link *link = kit_container_of(node, struct openib_link, peer_node);
        if (link->state == OPENIB_LINK_READY && link->path->lane == path->lane &&
            link->path->inbound == path->inbound) {
            return;
        }
    }
    if (++peer->shortages >= MOST_SHORTAGES) {
        openib_fail_resources(cause);
    }
}

void openib_trouble_over(struct openib_link *link, bool announce)
{
    openib_peer_t *peer = link->peer;
    if (peer->interrupted) {
        link->port->counters.reconnects++;
    }
    if (peer->interrupted && announce && peer->trouble) {
        char seconds[32];
        snprintf(seconds, sizeof(seconds), "%.1f",
                 (double) (kit_now_ns() - peer->trouble->since) / OPENIB_SECOND);
        openib_notice("recovered", OPENIB_FACTS(openib_peer_text(peer), link->port->hca.name,
                                                seconds, peer->trouble->first_cause));
    }
    peer->interrupted = false;
    free(peer->trouble);
    peer->trouble = NULL;
}

static void list_ports(const struct openib_card *card, unsigned mask, bool ours, char *text,
                       size_t size)
{
    text[0] = '\0';
    for (unsigned i = 0; card && i < card->port_count; i++) {
        size_t used = strlen(text);
        if (mask & 1U << i) {
            snprintf(text + used, size - used, "%s%s%s", used ? ", " : "", card->ports[i].name,
                     ours && !openib.ports[i]->active ? " (down)" : "");
        }
    }
}

void openib_trouble_fail(const openib_peer_t *peer, const char *topic)
{
    unsigned local = 0;
    unsigned remote = 0;
    for (unsigned i = 0; i < peer->rail_count; i++) {
        local |= 1U << peer->rails[i].local;
        remote |= 1U << peer->rails[i].remote;
    }
    char ours[400];
    char theirs[400];
    char timeout[16];
    list_ports(&openib.card, local, true, ours, sizeof(ours));
    list_ports(peer->card, remote, false, theirs, sizeof(theirs));
    snprintf(timeout, sizeof(timeout), "%d", openib_params.recovery_timeout);

    const char *silence = "the peer's adapter does not answer";
    const struct openib_trouble *trouble = peer->trouble;
    openib_fail(topic, OPENIB_FACTS(ours, openib_peer_text(peer), theirs,
                                    trouble ? trouble->first_cause : silence,
                                    trouble ? trouble->last_cause : silence, timeout));
}
