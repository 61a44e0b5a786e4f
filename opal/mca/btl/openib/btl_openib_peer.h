/* Peers. One is kept until MPI_Finalize, so that its streams never start again from zero. */
#ifndef BTL_OPENIB_PEER_H
#define BTL_OPENIB_PEER_H

#include "opal/mca/btl/openib/btl_openib.h"
#include "opal/mca/btl/openib/btl_openib_rails.h"

#define OPENIB_CAUSE_MAX 200

struct openib_stream {
    struct openib_link *link; /* where messages go; NULL whenever that needs deciding again */
    uint16_t next_sequence;
    uint16_t expected;
    struct kit_list early;         /* buffers that overtook an earlier message on another link */
    struct openib_link *last_link; /* where messages went last */
    bool wants_link;
};

/* One lane of one rail. Where links carry one direction, each direction has a path. */
struct openib_path {
    struct kit_list node;
    uint8_t local;
    uint8_t remote;
    uint8_t lane;
    bool inbound;

    struct openib_link *link; /* connecting or ready */
    uint16_t generation;      /* the latest that we have seen */
    bool wanted;              /* although the lane has a link elsewhere */
    bool has_worked;
    unsigned failures; /* in a row */
    uint64_t failed_at;
    uint64_t not_before;
};

/* Allocated when a peer first has trouble. */
struct openib_trouble {
    const struct openib_path *path;
    uint64_t since;
    char first_cause[OPENIB_CAUSE_MAX];
    char last_cause[OPENIB_CAUSE_MAX];
};

typedef struct mca_btl_base_endpoint_t {
    struct kit_list backlog; /* messages, in order over all lanes, so ob1 has little to reorder */
    struct openib_op *batch; /* the last of them, while more may join it */
    unsigned burst;          /* messages sent since progress was last called */
    unsigned last_burst;
    unsigned burst_epoch;
    unsigned batch_room;       /* in messages */
    struct kit_list transfers; /* apart, so that RDMA never waits for the receiver's credits */
    struct kit_list atomics;   /* waiting for the peer's processor to answer */
    struct kit_list waiting_node;

    struct openib_name name;
    struct kit_list node;

    /* Needed only to send, and NULL until then. */
    struct openib_card *card;
    struct openib_rail rails[OPENIB_MAX_RAILS];
    unsigned rail_count;
    unsigned stripe_count;
    uint8_t *card_bytes;
    size_t card_size;
    bool has_our_card;

    struct kit_list paths;
    struct kit_list links; /* oldest first */
    struct kit_timer route_timer;
    unsigned ports_met;
    unsigned shortages; /* links in a row that we lacked the resources for */

    bool gone;        /* it has said goodbye */
    bool interrupted; /* a link broke, and no other has taken over */
    bool closed_last; /* the last link to end was closed by the peer */
    unsigned silent_ticks;
    unsigned ticks_gone;
    struct openib_trouble *trouble;

    struct openib_stream streams[];
} openib_peer_t;

extern struct kit_list openib_peers;

/* Each finds what is asked for or makes it. NULL if there is no memory. */
openib_peer_t *openib_peer_get(struct openib_name name);
struct openib_path *openib_path_get(openib_peer_t *peer, unsigned local, unsigned remote,
                                    unsigned lane, bool inbound);

/* The path on which we would send, or NULL if it was never used. */
struct openib_path *openib_path_find(const openib_peer_t *peer, const struct openib_rail *rail,
                                     unsigned lane);

/* Reads the peer's `card_bytes` and pairs its ports with ours. Posts any problem. */
void openib_peer_read_card(openib_peer_t *peer);

static inline bool openib_peer_duplex(const openib_peer_t *peer)
{
    return !openib.layout.xrc &&
           (peer->name.jobid != openib.name.jobid || peer->name.vpid != openib.name.vpid);
}

/* Whether anything for the peer is unsent or unconfirmed. */
bool openib_peer_has_work(const openib_peer_t *peer);

/* "rank 3 on node2", in a buffer that the next call overwrites. */
const char *openib_peer_text(const openib_peer_t *peer);

/* Ends every link to the peer, with nothing gone wrong. */
void openib_peer_end_links(openib_peer_t *peer);

void openib_peers_free(void);

#endif
