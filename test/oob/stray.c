/* Usage: stray URI
 *
 * Sends the daemon at URI what it must refuse: a cut packet, a packet for another job, and a
 * message that is no frame. It ends when the last of these has been acknowledged. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "orte/mca/oob/ud/ports.h"

static void discard(void *context, struct rdgram_peer *peer, void *data, size_t length)
{
    (void) context, (void) peer, (void) length;
    free(data);
}

static void send_as(struct rdgram *rdgram, uint64_t token, const struct rdgram_route *route)
{
    struct rdgram_peer *peer = rdgram_peer_get(rdgram, token);
    rdgram_peer_add_route(peer, route);
    rdgram_send_copy(peer, "no frame", 8, NULL);
    rdgram_step(rdgram, kit_now_us());
}

int main(int argc, char **argv)
{
    static struct ud_ports ports;
    struct ud_contact contact;
    struct rdgram_route routes[RDGRAM_MAX_ROUTES];
    struct rdgram *rdgram =
        rdgram_create(&(struct rdgram_config){.token = 1, .callbacks.received = discard});
    if (argc != 2 || ud_uri_parse(argv[1], &contact) != 0 ||
        !ud_ports_open(&ports, rdgram, &(struct ud_ports_config){0}) ||
        ud_ports_routes(&ports, &contact, routes) == 0) {
        fprintf(stderr, "stray: no way to that URI\n%s", ports.problems);
        return 2;
    }
    routes[0].link->transmit(routes[0].link, &routes[0].address, "vd\1\1", 4);
    send_as(rdgram, contact.token + 1, &routes[0]);
    send_as(rdgram, contact.token, &routes[0]);
    for (int round = 0; round < 3000 && rdgram_counters(rdgram)->messages_sent == 0; round++) {
        poll(NULL, 0, 10);
        rdgram_port_poll(ports.ports[0].datagrams, kit_now_us());
        rdgram_step(rdgram, kit_now_us());
    }
    bool acknowledged = rdgram_counters(rdgram)->messages_sent == 1;
    ud_ports_close(&ports);
    rdgram_destroy(rdgram);
    return acknowledged ? 0 : 1;
}
