#include "test/unit/rdgram/network.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

static struct network_packet *packet_at(struct kit_list *node)
{
    return kit_container_of(node, struct network_packet, link);
}

void network_inject(struct network *network, const struct network_packet *packet, uint64_t delay)
{
    size_t size = offsetof(struct network_packet, bytes) + packet->length;
    struct network_packet *copy = malloc(sizeof(*copy));
    if (!copy) {
        abort();
    }
    memcpy(copy, packet, size);
    copy->arrival = network->now + delay;

    struct kit_list *before = network->packets.prev;
    while (before != &network->packets && packet_at(before)->arrival > copy->arrival) {
        before = before->prev;
    }
    kit_list_push_front(before, &copy->link);
}

static bool chance(struct network *network, unsigned percent)
{
    return kit_prng_below(&network->prng, 100) < percent;
}

static uint64_t travel_time(struct network *network)
{
    return network->latency + kit_prng_below(&network->prng, network->jitter);
}

static int transmit(struct rdgram_link *link, const struct rdgram_address *to, const void *bytes,
                    size_t length)
{
    struct network_port *port = kit_container_of(link, struct network_port, link);
    struct network *network = port->network;
    if (port->full || port->down) {
        return port->full ? -EAGAIN : -ENETDOWN;
    }

    struct network_packet packet;
    struct kit_reader token = kit_reader_on((const uint8_t *) bytes + 8, 8);
    packet.from = port - network->ports;
    packet.to = to->qpn;
    packet.arrival = network->now + travel_time(network);
    packet.length = length;
    memcpy(packet.bytes, bytes, length);
    if (rdgram_decode(packet.bytes, length, kit_get_u64(&token), &packet.decoded) !=
        RDGRAM_PACKET_GOOD) {
        abort();
    }
    if ((network->filter && !network->filter(network, &packet)) ||
        chance(network, network->loss_percent)) {
        return 0;
    }
    network_inject(network, &packet, packet.arrival - network->now);
    if (chance(network, network->duplicate_percent)) {
        network_inject(network, &packet, travel_time(network));
    }
    if (chance(network, network->straggler_percent)) {
        network_inject(network, &packet, kit_prng_below(&network->prng, 5 * SECONDS));
    }
    return 0;
}

void network_init(struct network *network, uint64_t seed)
{
    *network = (struct network){.now = 1 * SECONDS, .prng = {seed}, .latency = 50};
    kit_list_init(&network->packets);
    for (unsigned i = 0; i < NETWORK_MAX_PORTS; i++) {
        network->ports[i] = (struct network_port){.link = {transmit}, .network = network};
    }
}

void network_clear(struct network *network)
{
    struct kit_list *node;
    while ((node = kit_list_pop_front(&network->packets))) {
        free(packet_at(node));
    }
}

struct rdgram_address network_address(unsigned port)
{
    return (struct rdgram_address){
        .port = {.link = HCA_LINK_IB, .mtu = IBV_MTU_4096, .lid = port + 1}, .qpn = port};
}

struct rdgram_route network_route(struct network *network, unsigned from, unsigned to)
{
    return (struct rdgram_route){.link = &network->ports[from].link,
                                 .address = network_address(to)};
}

static void deliver_due(struct network *network)
{
    kit_list_for_each_safe (node, &network->packets) {
        struct network_packet *packet = packet_at(node);
        struct network_port *port = &network->ports[packet->to];
        if (packet->arrival > network->now) {
            return;
        }
        if (port->stopped) {
            continue;
        }
        kit_list_remove(node);
        if (port->rdgram && !port->down) {
            struct rdgram_route back = network_route(network, packet->to, packet->from);
            if (port->step) {
                port->step(port); /* so that its owner knows the time */
            }
            rdgram_input(port->rdgram, &back, packet->bytes, packet->length, network->now);
        }
        free(packet);
    }
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Returns the time of the next event. */
static uint64_t step_all(struct network *network)
{
    uint64_t next = KIT_NEVER;

    for (unsigned i = 0; i < NETWORK_MAX_PORTS; i++) {
        struct network_port *port = &network->ports[i];
        if (!port->rdgram || port->stopped) {
            continue;
        }
        if (port->step) {
            next = earlier(next, port->step(port));
        } else {
            rdgram_step(port->rdgram, network->now);
            next = earlier(next, rdgram_deadline(port->rdgram));
        }
    }
    kit_list_for_each (node, &network->packets) {
        if (!network->ports[packet_at(node)->to].stopped) {
            return earlier(next, packet_at(node)->arrival);
        }
    }
    return next;
}

void network_run(struct network *network, uint64_t duration)
{
    uint64_t end = network->now + duration;

    for (;;) {
        deliver_due(network);
        uint64_t next = step_all(network);
        if (next > end) {
            network->now = end;
            return;
        }
        network->now = MAX(network->now, next);
    }
}
