/* Three rdgram endpoints on the simulated network, which check every message that they get. */
#ifndef TEST_RDGRAM_NODES_H
#define TEST_RDGRAM_NODES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdlib.h>

#include "test/unit/rdgram/network.h"

enum {
    A,
    B,
    C,
    NODES,
    MAX_MESSAGES = 512,
    PAYLOAD = RDGRAM_MIN_PACKET - RDGRAM_DATA_HEADER_SIZE
};

/* What one node has sent to another. A message's bytes follow from its number. */
struct ledger {
    unsigned queued;
    unsigned reported;
    unsigned delivered;
    unsigned next_deliverable;
    size_t lengths[MAX_MESSAGES];
    int statuses[MAX_MESSAGES];
    bool arrived[MAX_MESSAGES];
};

struct node {
    struct rdgram *rdgram;
    unsigned failures;
    int last_failure;
    void (*after_receive)(struct rdgram_peer *peer);
    void (*after_sent)(struct rdgram_peer *peer);
};

/* The filter acts on the packets of one type whose ordinals are set in a mask, and keeps a copy. */
struct trap {
    enum rdgram_packet_type type;
    uint64_t ordinals;
    uint64_t delay; /* 0 drops */
    unsigned seen;
    struct network_packet caught;
    size_t longest;
};

extern struct network network;
extern struct node nodes[NODES];
extern struct ledger ledgers[NODES][NODES];
extern struct rdgram_config settings;
extern struct trap trap;

uint64_t token_of(unsigned node);
uint8_t *make_message(unsigned number, size_t length);
void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length);
void start_node(unsigned index);
void start_nodes(void);
struct rdgram_peer *peer_of(unsigned from, unsigned to);
int send_through(struct rdgram_peer *peer, unsigned from, size_t length);
void send_message(unsigned from, unsigned to, size_t length);
const struct rdgram_counters *counters(unsigned node);
void assert_all_delivered(unsigned from, unsigned to);
void set_trap(enum rdgram_packet_type type, uint64_t ordinals, uint64_t delay);
int set_up(void **state);
int tear_down(void **state);

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

#endif
