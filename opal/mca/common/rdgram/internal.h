/* The state shared by endpoint.c, sender.c and receiver.c. */
#ifndef RDGRAM_INTERNAL_H
#define RDGRAM_INTERNAL_H

#include "opal/mca/common/kit/hash.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/random.h"
#include "opal/mca/common/kit/timers.h"
#include "opal/mca/common/rdgram/rdgram.h"
#include "opal/mca/common/rdgram/wire.h"

struct rdgram_message;
struct rdgram_flight;

/*
 * The stream to a peer. Messages are cut into packets as the window opens; packets from "oldest" up
 * to "next" are in flight, and bit i of each mask stands for packet oldest + i.
 */
struct rdgram_sender {
    bool open;
    uint64_t stream;
    uint32_t oldest;
    uint32_t next;
    uint64_t arrived; /* held by the peer */
    uint64_t unsent;  /* new, or thought lost */

    struct kit_list messages;
    struct rdgram_message *cutting; /* the first with bytes in no packet yet */
    struct rdgram_flight *flights;  /* by sequence modulo the largest window; NULL while idle */
    size_t queued_bytes;

    uint32_t window;
    uint64_t window_cut_at; /* packets stamped before this cannot shrink the window again */

    /* A stamp is the time of a transmission, nudged so that no two are equal. */
    uint64_t last_stamp;
    uint64_t last_echo;
    uint64_t round_trip; /* smoothed; 0 until measured */
    uint64_t round_trip_deviation;

    struct kit_timer timer; /* armed while anything is in flight */
    uint64_t timer_armed_at;
    unsigned backoff;    /* timeouts since the last progress */
    unsigned unanswered; /* timeouts since the last acknowledgement */
    uint64_t silence;    /* and the time they took */
};

/* The stream from a peer. Bit i of "held_mask" stands for packet next + i. */
struct rdgram_receiver {
    bool open;
    bool paused;
    enum rdgram_reset_reason refusal; /* once set, the answer to every packet of this stream */
    uint64_t stream;
    uint32_t next;
    uint64_t held_mask;
    struct kit_list held; /* in order of sequence */

    uint8_t *message; /* partly assembled, or NULL */
    size_t message_length;
    size_t message_filled;

    bool answer_due;
    uint32_t echo;
    struct rdgram_route answer_route;
};

struct rdgram_peer {
    struct rdgram *rdgram;
    uint64_t token;
    void *context;
    uint64_t last_heard;
    uint32_t size_limit;
    bool forgotten; /* freed at the end of the next step, since a caller may still be using it */
    struct kit_list work; /* in the endpoint's ready, blocked or forgotten list */

    struct rdgram_route *routes;
    unsigned route_count;
    unsigned route; /* the one that data takes */

    struct rdgram_sender sender;
    struct rdgram_receiver receiver;
};

struct rdgram {
    struct rdgram_config config;
    struct rdgram_counters counters;
    struct kit_hash peers; /* by token */
    struct kit_list ready;
    struct kit_list blocked; /* on a link that has no room */
    struct kit_list forgotten;
    struct kit_timers timers;
    struct kit_prng jitter;
    bool closing;
    uint64_t now;
    uint64_t next_stream;
    size_t queued_messages;
    size_t queued_bytes;
    size_t held_bytes;
    uint8_t packet[RDGRAM_MAX_PACKET]; /* the one being sent */
};

/* Whether "a" comes before "b" among numbers that wrap. */
static inline bool rdgram_before(uint32_t a, uint32_t b)
{
    return (int32_t) (a - b) < 0;
}

static inline uint64_t rdgram_bit(uint32_t index)
{
    return UINT64_C(1) << index;
}

/* Has the next step attend to the peer. */
void rdgram_peer_schedule(struct rdgram_peer *peer);
/* Makes data take a route that has just proved to work. */
void rdgram_peer_prefer_route(struct rdgram_peer *peer, const struct rdgram_route *route);
void rdgram_peer_next_route(struct rdgram_peer *peer);
/*
 * Completes the header and sends it, with any payload already behind it in the endpoint's packet
 * buffer. A NULL route loses the packet. False if the link has no room.
 */
bool rdgram_peer_transmit(struct rdgram_peer *peer, const struct rdgram_route *route,
                          struct rdgram_packet *packet);

void rdgram_sender_init(struct rdgram_sender *sender);
/* Both return false if the packet is of no live stream. */
bool rdgram_sender_take_ack(struct rdgram_peer *peer, const struct rdgram_route *from,
                            const struct rdgram_packet *packet);
bool rdgram_sender_take_reset(struct rdgram_peer *peer, const struct rdgram_packet *packet);
/* False if the link ran out of room. */
bool rdgram_sender_step(struct rdgram_peer *peer);
/* Ends the stream and reports its messages with this status. */
void rdgram_sender_close(struct rdgram_peer *peer, int status);

void rdgram_receiver_init(struct rdgram_receiver *receiver);
bool rdgram_receiver_take_data(struct rdgram_peer *peer, const struct rdgram_route *from,
                               const struct rdgram_packet *packet);
bool rdgram_receiver_step(struct rdgram_peer *peer);
/* Frees what has arrived and is not yet delivered. */
void rdgram_receiver_discard(struct rdgram_peer *peer);

#endif
