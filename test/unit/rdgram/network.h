/* A simulated datagram network and its clock, for rdgram and the protocols above it. */
#ifndef TEST_RDGRAM_NETWORK_H
#define TEST_RDGRAM_NETWORK_H

#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/random.h"
#include "opal/mca/common/rdgram/rdgram.h"
#include "opal/mca/common/rdgram/wire.h"

#define NETWORK_MAX_PORTS 16
#define MS                UINT64_C(1000)
#define SECONDS           UINT64_C(1000000)

struct network;

struct network_port {
    struct rdgram_link link;
    struct network *network;
    struct rdgram *rdgram; /* NULL: nobody listens */
    /* Optional: stands in for rdgram_step(), and returns the next deadline. */
    uint64_t (*step)(struct network_port *port);
    bool down;
    bool full;    /* refuses packets with -EAGAIN */
    bool stopped; /* its process does not run, and its packets wait */
};

struct network_packet {
    struct kit_list link;
    uint64_t arrival;
    unsigned from;
    unsigned to;
    struct rdgram_packet decoded;
    size_t length;
    uint8_t bytes[RDGRAM_MAX_PACKET];
};

struct network {
    uint64_t now;
    struct kit_prng prng;
    struct network_port ports[NETWORK_MAX_PORTS];
    struct kit_list packets; /* by arrival */

    uint64_t latency;
    uint64_t jitter; /* reorders */
    unsigned loss_percent;
    unsigned duplicate_percent;
    unsigned straggler_percent; /* a further copy comes seconds later */
    /* Sees each packet as it is sent, and may change its arrival. False drops it. */
    bool (*filter)(struct network *network, struct network_packet *packet);
};

void network_init(struct network *network, uint64_t seed);
void network_clear(struct network *network);
struct rdgram_address network_address(unsigned port);
struct rdgram_route network_route(struct network *network, unsigned from, unsigned to);
/* Puts a copy on its way, past the filter and the faults. */
void network_inject(struct network *network, const struct network_packet *packet, uint64_t delay);
/* Runs every endpoint while the clock advances this far. */
void network_run(struct network *network, uint64_t duration);

#endif
