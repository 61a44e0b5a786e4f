/* Two transports in one process. One is never pumped, as when ORTE's event loop is stuck: for three
 * times the other's patience it must not be taken for dead, and must keep what it is sent. */
#include <poll.h>
#include <stdio.h>

#include "orte/mca/oob/ud/transport.h"

enum {
    PATIENCE_US = 3000000
};

static struct ud_transport lively, stuck;

static bool open_as(struct ud_transport *transport, ud_name_t name)
{
    struct ud_session_config config = {.name = name,
                                       .host = "host",
                                       .token = name,
                                       .resend_us = 100000,
                                       .patience_us = PATIENCE_US,
                                       .backlog_limit = 65536};
    return ud_transport_open(transport, &config, &(struct ud_ports_config){0});
}

int main(void)
{
    if (!open_as(&lively, 1) || !open_as(&stuck, 2)) {
        fprintf(stderr, "%s%s", lively.ports.problems, stuck.ports.problems);
        return 2;
    }
    struct ud_contact contact;
    struct rdgram_route routes[RDGRAM_MAX_ROUTES];
    ud_ports_contact(&stuck.ports, 2, &contact);
    pthread_mutex_lock(&lively.lock);
    struct ud_peer *peer = ud_session_learn(&lively.session, 2, 2, routes,
                                            ud_ports_routes(&lively.ports, &contact, routes));
    ud_session_send(&lively.session, peer, &(struct ud_frame){.kind = UD_DATA}, NULL, 0, NULL);
    for (uint64_t end = kit_now_us() + 3 * PATIENCE_US; kit_now_us() < end; poll(NULL, 0, 20)) {
        ud_transport_pump(&lively);
    }
    pthread_mutex_lock(&stuck.lock);
    const struct ud_event *kept = ud_session_next_event(&stuck.session);
    printf("alive=%d kept=%d\n", peer->state == UD_UP, kept && kept->kind == UD_MESSAGE);
    return 0;
}
