/*
 * The stream from a peer: ordering, assembly and answers.
 *
 * "next" moves only when a packet has been consumed. A paused receiver thus closes the sender's
 * window simply by holding packets, while it goes on answering.
 */
#include <stdlib.h>

#include "opal/mca/common/rdgram/internal.h"

struct held_packet {
    struct kit_list link;
    struct rdgram_data data;
    uint8_t payload[];
};

static struct held_packet *held_at(struct kit_list *node)
{
    return kit_container_of(node, struct held_packet, link);
}

static size_t held_size(const struct rdgram_data *data)
{
    return sizeof(struct held_packet) + data->length;
}

void rdgram_receiver_init(struct rdgram_receiver *receiver)
{
    kit_list_init(&receiver->held);
}

void rdgram_receiver_discard(struct rdgram_peer *peer)
{
    struct rdgram_receiver *receiver = &peer->receiver;
    struct kit_list *node;

    while ((node = kit_list_pop_front(&receiver->held))) {
        peer->rdgram->held_bytes -= held_size(&held_at(node)->data);
        free(held_at(node));
    }
    receiver->held_mask = 0;
    free(receiver->message);
    receiver->message = NULL;
}

static void refuse(struct rdgram_peer *peer, enum rdgram_reset_reason reason)
{
    rdgram_receiver_discard(peer);
    peer->receiver.refusal = reason;
}

static bool begin_message(struct rdgram_peer *peer, uint64_t length)
{
    struct rdgram_receiver *receiver = &peer->receiver;

    if (length > peer->rdgram->config.max_message) {
        return false;
    }
    receiver->message = length > 0 ? malloc(length) : NULL;
    receiver->message_length = length;
    receiver->message_filled = 0;
    return receiver->message || length == 0;
}

/* Takes the packet whose turn it is. */
static void consume(struct rdgram_peer *peer, const struct rdgram_data *data)
{
    struct rdgram *rdgram = peer->rdgram;
    struct rdgram_receiver *receiver = &peer->receiver;

    if (!receiver->message && !begin_message(peer, data->remaining)) {
        refuse(peer, RDGRAM_RESET_TOO_LARGE);
        return;
    }
    if (data->remaining != receiver->message_length - receiver->message_filled) {
        rdgram->counters.dropped_invalid++;
        refuse(peer, RDGRAM_RESET_UNKNOWN_STREAM);
        return;
    }
    if (receiver->message) {
        memcpy(receiver->message + receiver->message_filled, data->payload, data->length);
    }
    receiver->message_filled += data->length;
    receiver->next++;
    receiver->held_mask >>= 1;

    if (receiver->message_filled == receiver->message_length) {
        uint8_t *message = receiver->message;
        receiver->message = NULL;
        rdgram->counters.messages_received++;
        rdgram->config.callbacks.received(rdgram->config.context, peer, message,
                                          receiver->message_length);
    }
}

static void consume_held(struct rdgram_peer *peer)
{
    struct rdgram_receiver *receiver = &peer->receiver;

    while ((receiver->held_mask & 1) && !receiver->paused) {
        struct held_packet *held = held_at(kit_list_pop_front(&receiver->held));
        peer->rdgram->held_bytes -= held_size(&held->data);
        receiver->answer_due = true;
        consume(peer, &held->data);
        free(held);
    }
}

static bool hold(struct rdgram_peer *peer, const struct rdgram_data *data)
{
    struct rdgram *rdgram = peer->rdgram;
    struct rdgram_receiver *receiver = &peer->receiver;
    bool fits = rdgram->held_bytes + held_size(data) <= rdgram->config.max_held_bytes;
    struct held_packet *held = fits ? malloc(held_size(data)) : NULL;

    if (!held) {
        rdgram->counters.dropped_no_room++;
        return false;
    }
    held->data = *data;
    held->data.payload = memcpy(held->payload, data->payload, data->length);

    struct kit_list *before = receiver->held.prev;
    while (before != &receiver->held &&
           rdgram_before(data->sequence, held_at(before)->data.sequence)) {
        before = before->prev;
    }
    kit_list_push_front(before, &held->link);
    receiver->held_mask |= rdgram_bit(data->sequence - receiver->next);
    rdgram->held_bytes += held_size(data);
    return true;
}

/* False if there was no room for it. */
static bool place(struct rdgram_peer *peer, const struct rdgram_data *data)
{
    struct rdgram_receiver *receiver = &peer->receiver;
    uint32_t index = data->sequence - receiver->next;

    if (index >= RDGRAM_MAX_WINDOW || (receiver->held_mask & rdgram_bit(index))) {
        peer->rdgram->counters.dropped_duplicate++;
        return true;
    }
    if (index > 0 || receiver->paused) {
        return hold(peer, data);
    }
    consume(peer, data);
    consume_held(peer);
    return true;
}

static void open_stream(struct rdgram_peer *peer, const struct rdgram_route *from,
                        const struct rdgram_packet *packet)
{
    struct rdgram_receiver *receiver = &peer->receiver;

    rdgram_receiver_discard(peer);
    receiver->open = true;
    receiver->stream = packet->stream;
    receiver->next = (uint32_t) packet->stream;
    receiver->echo = packet->data.stamp;
    /* If part of it was acknowledged, that was by an earlier life of ours. */
    receiver->refusal =
        packet->data.oldest == receiver->next ? RDGRAM_RESET_NONE : RDGRAM_RESET_UNKNOWN_STREAM;
    rdgram_peer_prefer_route(peer, from);
}

bool rdgram_receiver_take_data(struct rdgram_peer *peer, const struct rdgram_route *from,
                               const struct rdgram_packet *packet)
{
    struct rdgram_receiver *receiver = &peer->receiver;
    const struct rdgram_data *data = &packet->data;

    if (!receiver->open || packet->stream > receiver->stream) {
        open_stream(peer, from, packet);
    } else if (packet->stream < receiver->stream) {
        return false;
    }
    if (!receiver->refusal && rdgram_before(receiver->next, data->oldest)) {
        refuse(peer, RDGRAM_RESET_UNKNOWN_STREAM);
    }

    bool newest = !receiver->answer_due || rdgram_before(receiver->echo, data->stamp);
    peer->last_heard = peer->rdgram->now;
    receiver->answer_due = true;
    receiver->answer_route = *from;
    rdgram_peer_add_route(peer, from);
    rdgram_peer_schedule(peer);
    if (receiver->refusal) {
        return false;
    }
    /* Echoing a packet that found no room would have its elders repeated at once, without end. */
    if (place(peer, data) && newest) {
        receiver->echo = data->stamp;
    }
    return true;
}

bool rdgram_receiver_step(struct rdgram_peer *peer)
{
    struct rdgram_receiver *receiver = &peer->receiver;

    consume_held(peer);
    if (!receiver->answer_due || peer->forgotten) {
        return true;
    }

    struct rdgram_packet packet = {.stream = receiver->stream};
    if (receiver->refusal) {
        packet.type = RDGRAM_RESET;
        packet.reason = receiver->refusal;
    } else {
        packet.type = RDGRAM_ACK;
        packet.ack = (struct rdgram_ack){
            .next = receiver->next, .echo = receiver->echo, .held = receiver->held_mask};
    }
    receiver->answer_due = !rdgram_peer_transmit(peer, &receiver->answer_route, &packet);
    return !receiver->answer_due;
}

void rdgram_peer_pause(struct rdgram_peer *peer)
{
    peer->receiver.paused = true;
}

void rdgram_peer_resume(struct rdgram_peer *peer)
{
    if (peer->receiver.paused) {
        peer->receiver.paused = false;
        rdgram_peer_schedule(peer);
    }
}
