#include "orte/mca/oob/ud/peer.h"

#include <stdlib.h>
#include <string.h>

/* The cookies of our own frames. Any other cookie is a struct ud_send. */
static char hello_cookie, control_cookie;

static struct ud_peer *create(struct ud_session *session, ud_name_t name, uint64_t token)
{
    struct ud_peer *peer = calloc(1, sizeof(*peer));
    if (!peer || kit_hash_put(&session->peers_by_name, &name, sizeof(name), peer) != 0) {
        free(peer);
        return NULL;
    }
    peer->name = name;
    peer->token = token;
    peer->end.peer = peer;
    kit_list_init(&peer->held);
    kit_list_init(&peer->paused);
    kit_list_init(&peer->departing);
    kit_list_push_back(&session->peers, &peer->link);
    return peer;
}

struct ud_peer *ud_peer_attach(struct ud_session *session, ud_name_t name,
                               struct rdgram_peer *stream)
{
    uint64_t token = rdgram_peer_token(stream);
    struct ud_peer *peer = ud_session_find(session, name);
    if (peer && peer->token != token) {
        /* A tool may get the name of an earlier one. That one's end must not be taken for this
         * one's. */
        ud_peer_close(session, peer, UD_GONE);
        peer = NULL;
    }
    if (!peer) {
        peer = create(session, name, token);
    }
    if (!peer || peer->state == UD_GONE) {
        return NULL;
    }
    peer->state = UD_KNOWN;
    peer->stream = stream;
    rdgram_peer_set_context(stream, peer);
    return peer;
}

static bool send_control(struct ud_session *session, struct ud_peer *peer, enum ud_frame_kind kind,
                         const char *text)
{
    struct ud_frame frame = {
        .kind = kind, .origin = session->config.name, .destination = peer->name};
    size_t size = strlen(text);
    uint8_t *message = malloc(size + UD_TRAILER_MAX);
    if (!message) {
        return false;
    }
    size += ud_frame_encode(&frame, mempcpy(message, text, size));
    bool queued = rdgram_send_copy(peer->stream, message, size,
                                   kind == UD_HELLO ? &hello_cookie : &control_cookie) == 0;
    free(message);
    peer->unacknowledged += queued;
    return queued;
}

void ud_peer_greet(struct ud_session *session, struct ud_peer *peer)
{
    if (peer->state != UD_KNOWN) {
        return;
    }
    peer->state = UD_GREETING;
    peer->silence_us = 0;
    if (!send_control(session, peer, UD_HELLO, session->config.host)) {
        ud_peer_give_up(session, peer);
    }
}

static void finish(struct ud_session *session, struct ud_send *send, enum ud_outcome outcome)
{
    send->outcome = outcome;
    kit_list_push_back(&session->finished, &send->link);
}

static void transmit(struct ud_session *session, struct ud_peer *peer, struct ud_send *send)
{
    if (rdgram_sendv(peer->stream, send->pieces, send->piece_count, send) != 0) {
        finish(session, send, UD_FAILED);
        return;
    }
    peer->unacknowledged++;
    session->data_in_flight++;
}

static void transmit_held(struct ud_session *session, struct ud_peer *peer)
{
    for (struct kit_list *node; (node = kit_list_pop_front(&peer->held));) {
        transmit(session, peer, kit_container_of(node, struct ud_send, link));
    }
}

/* Until the hello is acknowledged nothing else leaves, so the fallback cannot deliver a second
 * copy. */
static bool may_fall_back(const struct ud_session *session, const struct ud_peer *peer)
{
    return peer->state == UD_GREETING && session->config.fallback_us != 0;
}

void ud_peer_send(struct ud_session *session, struct ud_peer *peer, struct ud_send *send)
{
    ud_peer_greet(session, peer);
    if (!peer->stream) {
        finish(session, send, peer->state == UD_GONE ? UD_DROPPED : UD_RETURNED);
    } else if (may_fall_back(session, peer)) {
        kit_list_push_back(&peer->held, &send->link);
    } else {
        transmit(session, peer, send);
    }
}

void ud_peer_send_goodbye(struct ud_session *session, struct ud_peer *peer, const char *last_words)
{
    if (peer->state == UD_GREETING || peer->state == UD_UP) {
        /* The other transports are closing too. */
        peer->state = UD_UP;
        transmit_held(session, peer);
        send_control(session, peer, UD_GOODBYE, last_words);
    }
}

void ud_peer_sent(void *context, struct rdgram_peer *stream, void *cookie, int status)
{
    struct ud_session *session = context;
    struct ud_peer *peer = rdgram_peer_context(stream);
    peer->unacknowledged--;
    if (cookie == &hello_cookie) {
        if (status == 0 && peer->state == UD_GREETING) {
            peer->state = UD_UP;
            transmit_held(session, peer);
        }
    } else if (cookie != &control_cookie) {
        session->data_in_flight--;
        session->sent += status == 0;
        finish(session, cookie, status == 0 ? UD_DELIVERED : UD_DROPPED);
    }
}

void ud_peer_close(struct ud_session *session, struct ud_peer *peer, enum ud_peer_state state)
{
    struct rdgram_peer *stream = peer->stream;
    peer->state = state;
    peer->stream = NULL;
    kit_list_remove(&peer->paused);
    kit_list_remove(&peer->departing);
    if (stream) {
        rdgram_peer_forget(stream);
    }
    for (struct kit_list *node; (node = kit_list_pop_front(&peer->held));) {
        finish(session, kit_container_of(node, struct ud_send, link),
               state == UD_GONE ? UD_DROPPED : UD_RETURNED);
    }
}

void ud_peer_end(struct ud_session *session, struct ud_peer *peer, enum ud_event_kind kind)
{
    ud_peer_close(session, peer, UD_GONE);
    peer->end.kind = kind;
    kit_list_push_back(&session->events, &peer->end.link);
}

void ud_peer_give_up(struct ud_session *session, struct ud_peer *peer)
{
    if (!kit_list_empty(&peer->departing)) {
        ud_peer_end(session, peer, UD_DEPARTED);
    } else if (may_fall_back(session, peer)) {
        ud_peer_close(session, peer, UD_UNREACHABLE);
    } else {
        bool never_heard = peer->state == UD_GREETING && peer->host[0] == '\0';
        ud_peer_end(session, peer, never_heard ? UD_NO_ANSWER : UD_VANISHED);
    }
}

void ud_peer_check(struct ud_session *session, struct ud_peer *peer, uint64_t elapsed_us)
{
    if (peer->state != UD_GREETING && peer->state != UD_UP) {
        return;
    }
    uint64_t heard = rdgram_peer_last_heard(peer->stream);
    peer->silence_us = heard == peer->last_heard ? peer->silence_us + elapsed_us : 0;
    peer->last_heard = heard;
    uint64_t limit =
        may_fall_back(session, peer) ? session->config.fallback_us : session->config.patience_us;
    if (peer->silence_us >= limit) {
        ud_peer_give_up(session, peer);
    } else if (peer->silence_us > 0 && peer->unacknowledged == 0 && !session->leaving) {
        /* Whatever is unacknowledged is being repeated, and probes the peer just as well. */
        send_control(session, peer, UD_KEEPALIVE, "");
    }
}
