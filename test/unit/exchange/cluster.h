/*
 * Ranks on a simulated network, each with a stand-in for the transport that fails the test if its
 * CPC breaks the contract of cpc.h. QPs are counted objects whose numbers are reused at once.
 */
#ifndef TEST_EXCHANGE_CLUSTER_H
#define TEST_EXCHANGE_CLUSTER_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "opal/mca/cpc/common/exchange.h"
#include "test/unit/rdgram/network.h"

#define RANKS_PER_NODE 3
#define NODES          3
#define RANKS          (RANKS_PER_NODE * NODES)
#define MAX_LINKS      512
#define PATIENCE       (13 * SECONDS)

#define TEST(name) static void name(__attribute__((unused)) void **state)

enum outcome {
    PENDING,
    READY,
    REFUSED,
    FAILED,
    CLOSED_BY_PEER
};

struct fake_qp {
    struct ibv_qp verbs;
    unsigned node;
    unsigned references; /* 0: the number is free */
    uint32_t serial;     /* never reused */
    bool broken;
    bool connected;
    unsigned remote_node;
    uint32_t remote_qpn;
    uint32_t remote_serial;
};

struct fake_link {
    mca_cpc_link_t base;
    unsigned rank;
    struct fake_link *other; /* the far end, once it has been offered */
    enum outcome outcome;
    bool closed;
    uint32_t qp_serial; /* as they were when it became ready */
    uint32_t remote_qp_serial;
    char reason[MCA_CPC_REASON_MAX];
};

struct rank {
    struct cpc_exchange exchange;
    mca_cpc_port_t port;
    bool refuses;
    int create_status; /* for xrc_create_send and xrc_create_recv */
    int open_status;
    int connect_status;
};

struct cluster {
    struct network network;
    struct rank ranks[RANKS];
    struct fake_link links[MAX_LINKS];
    unsigned link_count;
    /* Messages by type: how many were put on the wire, and how many of the next are to be lost. */
    unsigned transmitted[CPC_CLOSE + 1];
    unsigned to_lose[CPC_CLOSE + 1];
    unsigned acks_to_lose;
    bool query_omits_path;
};

extern struct cluster cluster;

void cluster_start(const struct cpc_protocol *protocol, bool xrc, uint64_t seed);
/* Closes every link, and checks that no QP and no state is left. */
int cluster_stop(void **state);
void cluster_run(uint64_t duration);

struct fake_link *cluster_connect(unsigned from, unsigned to);
void cluster_close(struct fake_link *link);
/* Sends what no CPC would, as the given end of a link. */
void cluster_forge(struct fake_link *from, struct cpc_message message);

struct fake_qp *qp_of(const struct fake_link *link);
unsigned count_qps(unsigned node, enum ibv_qp_type type);
/* Both ends are ready and open, on QPs that point at each other. */
void assert_connected(const struct fake_link *active);
void assert_failed(const struct fake_link *link, const char *words);

/* Random connects, closes and outages under loss, duplication and reordering; then a calm. */
void cluster_storm(void);

#endif
