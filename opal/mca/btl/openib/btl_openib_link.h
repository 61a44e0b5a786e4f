/* Links. A broken one is never repaired: its unconfirmed ops are sent again on another. */
#ifndef BTL_OPENIB_LINK_H
#define BTL_OPENIB_LINK_H

#include "opal/mca/btl/openib/btl_openib_peer.h"
#include "opal/mca/btl/openib/btl_openib_qp.h"
#include "opal/mca/btl/openib/btl_openib_rq.h"

#define OPENIB_RING_SLOTS     64
#define OPENIB_RING_SLOT_SIZE 256

/* A link that receives this many messages counts as busy. */
#define OPENIB_REVIEW_INTERVAL(window) (4 + 4 * (window))

enum openib_link_state {
    OPENIB_LINK_CONNECTING,
    OPENIB_LINK_READY,
    OPENIB_LINK_ENDED,  /* the service thread will close it */
    OPENIB_LINK_CLOSED, /* what has arrived on it is still delivered; then it is freed */
};

struct openib_link {
    /* Sending. A message may go while `sent` has not reached `credit`. */
    struct openib_qp *qp;
    uint64_t sent;
    uint16_t credit;
    uint16_t low_water; /* with this many credits left, a one-way link asks for more */
    bool one_way;       /* it ran out of credits, and no message has brought any since */
    uint32_t remote_route;
    unsigned in_flight;
    struct ibv_send_wr request;
    struct ibv_sge sge;
    uint64_t ring_address; /* of the peer's polled ring, or 0 */
    uint32_t ring_key;

    /* Receiving. The peer may send until `arrived` reaches `granted`. */
    uint32_t id;
    enum openib_link_state state;
    uint64_t arrived;
    uint16_t granted;
    unsigned window;
    unsigned withheld; /* credits that will not be returned, to shrink the window */
    unsigned until_review;
    unsigned unconsumed;
    bool busy;
    bool carries; /* it is, or was, another link's carrier */
    bool duplex;  /* RC to another process; otherwise only the active side sends */
    /* Credits ride on messages that go the other way. A duplex link carries its own; XRC links
     * are paired once they are busy. Either may be NULL. */
    struct openib_link *carrier;  /* another, whose messages tell the peer of our `granted` */
    struct openib_link *credited; /* for which the messages that arrive here bring credit */
    struct openib_rq *rq;
    struct openib_cell *cell;
    struct openib_ring *ring;

    struct openib_port *port;
    openib_peer_t *peer;
    struct openib_stream *stream;
    struct openib_path *path;

    unsigned messages_aside; /* the part of `in_flight` that is not messages */
    size_t transfer_bytes;   /* in flight */
    struct openib_link_info remote;
    unsigned probes;
    uint64_t starved_since;
    uint64_t next_probe_at;

    mca_cpc_link_t cpc;
    mca_cpc_module_t *module; /* set once the CPC knows of the link */
    unsigned cpc_index;
    uint16_t generation;
    bool established; /* the CPC has reported it ready */
    bool greeted;     /* we know how to send to the other end */
    uint64_t created_at;
    uint64_t closed_at;

    struct kit_list peer_node;
    struct kit_list qp_node;
    struct kit_list node; /* among the ended or the closed */
};

struct openib_link_table {
    struct openib_link **slots;
    uint32_t mask;
};

extern struct openib_link_table openib_link_table __attribute__((visibility("hidden")));

/* Ids are not reused soon, so a late message finds nothing rather than the wrong link. */
static inline struct openib_link *openib_link_find(uint32_t id)
{
    struct openib_link *link = openib_link_table.slots[id & openib_link_table.mask];
    return link && link->id == id ? link : NULL;
}

/* Makes a link that holds the path. NULL, with the cause in `problem`, on failure. */
struct openib_link *openib_link_create(openib_peer_t *peer, struct openib_path *path, bool active,
                                       char *problem, size_t size);

struct openib_link_info openib_link_describe(const struct openib_link *link);

/* The two things that a link needs before it is ready, in either order. */
void openib_link_establish(struct openib_link *link);
void openib_link_greet(struct openib_link *link, const struct openib_link_info *remote);

/* Takes the link out of use at once, from anywhere. `cause` is NULL if nothing went wrong. */
void openib_link_end(struct openib_link *link, const char *cause);

/* The peer has closed its end. It may be exiting, so we are slower to connect again. */
void openib_link_end_by_peer(struct openib_link *link);

/* On the service thread: closes the ended links. True if there were any. */
bool openib_links_close_ended(void);

/* Frees the closed links that nothing refers to; or all of them, at the very end. */
void openib_links_reap(bool all);

static inline bool openib_link_sends(const struct openib_link *link)
{
    return link->duplex || link->cpc.active;
}

static inline void openib_link_grant(struct openib_link *link, unsigned count)
{
    link->granted = (uint16_t) (link->granted + count);
    if (link->carrier) {
        link->carrier->granted = link->granted;
    }
    /* The peer's adapter may read this at any moment. */
    *(volatile uint16_t *) &link->cell->status->credit = htole16(link->granted);
}

static inline uint16_t openib_link_credits(const struct openib_link *link)
{
    return (uint16_t) (link->credit - link->sent);
}

/* Credits are cumulative, so news that is old or repeated is harmless. */
static inline void openib_link_learn_credit(struct openib_link *link, uint16_t credit)
{
    if ((int16_t) (credit - link->credit) > 0) {
        link->credit = credit;
        if (OPAL_UNLIKELY(openib_link_credits(link) / 2 > link->low_water)) {
            link->low_water = openib_link_credits(link) / 2;
        }
    }
}

#endif
