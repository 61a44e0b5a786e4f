#include "opal/mca/cpc/common/exchange.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    FIRST_RESEND_US = 20000,
    /* A wait behind another handshake must outlast it: its request's delivery, then its answer. */
    PATIENCES_WAITING = 3,
    LINK_NUMBER_MAX = INT32_MAX
};

/* Both ends use the active side's number, and a process may be both ends. */
static uint64_t handle_of(uint32_t number, bool active)
{
    return (uint64_t) number << 1 | active;
}

struct key {
    uint64_t peer;
    uint64_t handle;
};

static struct key key_of(const struct cpc_handshake *handshake)
{
    return (struct key){rdgram_peer_token(handshake->peer),
                        handle_of(handshake->number, handshake->link->active)};
}

static struct cpc_handshake *find(struct cpc_exchange *exchange, const struct rdgram_peer *peer,
                                  uint64_t handle)
{
    struct key key = {rdgram_peer_token(peer), handle};
    return kit_hash_get(&exchange->handshakes, &key, sizeof(key));
}

static int post(struct cpc_exchange *exchange, struct rdgram_peer *peer,
                const struct cpc_message *message)
{
    uint8_t bytes[CPC_MESSAGE_MAX];
    size_t length = cpc_message_encode(exchange->protocol->name, message, bytes);
    uintptr_t handle = handle_of(message->link_number, cpc_message_is_from_active(message->type));

    return rdgram_send_copy(peer, bytes, length, (void *) handle);
}

static void end(struct cpc_handshake *handshake)
{
    struct cpc_exchange *exchange = handshake->exchange;

    if (handshake->state != CPC_HANDSHAKE_ENDED) {
        handshake->state = CPC_HANDSHAKE_ENDED;
        kit_timers_cancel(&exchange->timers, &handshake->timer);
        kit_list_remove(&handshake->turn);
        if (exchange->protocol->ended) {
            exchange->protocol->ended(handshake);
        }
    }
}

static void tell_failure(struct cpc_exchange *exchange, struct rdgram_peer *peer, uint32_t number,
                         const char *reason)
{
    struct cpc_message message = {.type = CPC_FAILURE, .link_number = number};

    memcpy(message.text, reason, strnlen(reason, sizeof(message.text) - 1));
    post(exchange, peer, &message);
}

void cpc_handshake_fail(struct cpc_handshake *handshake, const char *format, ...)
{
    char reason[MCA_CPC_REASON_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);

    if (!handshake->link->active && handshake->state == CPC_HANDSHAKE_WAITING) {
        tell_failure(handshake->exchange, handshake->peer, handshake->number, reason);
        handshake->peer_has_link = false;
    }
    end(handshake);
    handshake->exchange->host->failed(handshake->link, reason);
}

void cpc_handshake_unexpected(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    cpc_handshake_fail(handshake, "a handshake message of type %d came out of turn", message->type);
}

static double patience_seconds(const struct cpc_exchange *exchange)
{
    return (double) exchange->patience_us / 1e6;
}

static void on_deadline(struct kit_timer *timer)
{
    struct cpc_handshake *handshake = kit_container_of(timer, struct cpc_handshake, timer);
    double patience = patience_seconds(handshake->exchange);

    if (handshake->state == CPC_HANDSHAKE_ASKED) {
        cpc_handshake_fail(handshake, "the peer took the request but sent no answer in %.3g s",
                           patience);
    } else {
        cpc_handshake_fail(handshake, "the QP shared with the peer's node was not set up in %.3g s",
                           PATIENCES_WAITING * patience);
    }
}

void cpc_handshake_wait(struct cpc_handshake *handshake)
{
    struct cpc_exchange *exchange = handshake->exchange;

    if (!handshake->timer.armed) {
        kit_timers_arm(&exchange->timers, &handshake->timer,
                       exchange->now + PATIENCES_WAITING * exchange->patience_us);
    }
}

void cpc_handshake_restart(struct cpc_handshake *handshake)
{
    if (handshake->state == CPC_HANDSHAKE_ASKED) {
        kit_timers_cancel(&handshake->exchange->timers, &handshake->timer);
    }
    handshake->state = CPC_HANDSHAKE_WAITING;
    kit_list_remove(&handshake->turn);
    kit_list_push_back(&handshake->exchange->starting, &handshake->turn);
}

bool cpc_handshake_send(struct cpc_handshake *handshake, struct cpc_message *message)
{
    message->link_number = handshake->number;
    memcpy(message->request, handshake->link->request, sizeof(message->request));
    memcpy(message->reply, handshake->reply, sizeof(message->reply));

    int status = post(handshake->exchange, handshake->peer, message);
    if (status != 0) {
        cpc_handshake_fail(handshake, "could not queue a handshake message: %s", strerror(-status));
        return false;
    }
    if (handshake->link->active) {
        /* Until the request is delivered, it is rdgram that watches the clock. */
        kit_timers_cancel(&handshake->exchange->timers, &handshake->timer);
        handshake->state = CPC_HANDSHAKE_ASKED;
        handshake->peer_has_link = true;
    }
    return true;
}

bool cpc_handshake_ask(struct cpc_handshake *handshake)
{
    struct cpc_message request = {.type = CPC_REQUEST};

    handshake->exchange->host->describe_qp(handshake->link, request.qp_info);
    return cpc_handshake_send(handshake, &request);
}

void cpc_handshake_ready(struct cpc_handshake *handshake, const struct cpc_message *answer)
{
    kit_timers_cancel(&handshake->exchange->timers, &handshake->timer);
    handshake->state = CPC_HANDSHAKE_READY;
    handshake->exchange->host->ready(handshake->link, answer ? answer->reply : NULL);
}

static bool connect_qp(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    int status = handshake->exchange->host->connect_qp(handshake->link, message->qp_info);
    if (status != 0) {
        cpc_handshake_fail(handshake, "could not connect the QP on %s: %s",
                           handshake->exchange->port->name, strerror(-status));
    }
    return status == 0;
}

bool cpc_handshake_accept(struct cpc_handshake *handshake, const struct cpc_message *request)
{
    struct cpc_message response = {.type = CPC_RESPONSE,
                                   .passive_qpn = handshake->link->qp->qp_num};

    handshake->exchange->host->describe_qp(handshake->link, response.qp_info);
    if (!connect_qp(handshake, request) || !cpc_handshake_send(handshake, &response)) {
        return false;
    }
    cpc_handshake_ready(handshake, NULL);
    return true;
}

bool cpc_handshake_complete(struct cpc_handshake *handshake, const struct cpc_message *response)
{
    if (!connect_qp(handshake, response)) {
        return false;
    }
    cpc_handshake_ready(handshake, response);
    return true;
}

static struct cpc_handshake *create(struct cpc_exchange *exchange, mca_cpc_link_t *link,
                                    struct rdgram_peer *peer, uint32_t number)
{
    struct cpc_handshake *handshake = calloc(1, exchange->protocol->handshake_size);
    if (!handshake) {
        return NULL;
    }
    *handshake =
        (struct cpc_handshake){.exchange = exchange, .link = link, .peer = peer, .number = number};
    kit_list_init(&handshake->turn);
    kit_timer_init(&handshake->timer, on_deadline);

    struct key key = key_of(handshake);
    if (kit_hash_put(&exchange->handshakes, &key, sizeof(key), handshake) != 0) {
        free(handshake);
        return NULL;
    }
    link->cpc_data = handshake;
    return handshake;
}

static void connect_link(mca_cpc_module_t *module, mca_cpc_link_t *link)
{
    struct cpc_exchange *exchange = (struct cpc_exchange *) module;
    struct cpc_contact contact;

    if (!cpc_contact_decode(exchange->protocol->name, link->peer_blob, link->peer_blob_size,
                            &contact)) {
        exchange->host->failed(link, "the peer published an address that this version cannot read; "
                                     "install the same version of Verbena on every host");
        return;
    }

    struct rdgram_route route = {.link = exchange->link, .address = contact.address};
    struct rdgram_peer *peer = rdgram_peer_get(exchange->rdgram, contact.token);
    struct cpc_handshake *handshake = NULL;
    if (peer && rdgram_peer_add_route(peer, &route) != -ENOMEM) {
        exchange->last_number = exchange->last_number % LINK_NUMBER_MAX + 1;
        handshake = create(exchange, link, peer, exchange->last_number);
    }
    if (!handshake) {
        exchange->host->failed(link, "out of memory");
        return;
    }
    handshake->xrc_domain = contact.xrc_domain;
    cpc_handshake_restart(handshake);
}

static void close_link(mca_cpc_module_t *module, mca_cpc_link_t *link)
{
    struct cpc_exchange *exchange = (struct cpc_exchange *) module;
    struct cpc_handshake *handshake = link->cpc_data;
    if (!handshake) {
        return;
    }

    end(handshake);
    if (handshake->peer_has_link) {
        post(exchange, handshake->peer,
             &(struct cpc_message){.type = link->active ? CPC_WITHDRAW : CPC_CLOSE,
                                   .link_number = handshake->number});
    }
    struct key key = key_of(handshake);
    kit_hash_remove(&exchange->handshakes, &key, sizeof(key));
    link->cpc_data = NULL;
    free(handshake);
}

/* Returns the new passive handshake, or NULL having answered. */
static struct cpc_handshake *offer(struct cpc_exchange *exchange, struct rdgram_peer *peer,
                                   const struct cpc_message *request)
{
    struct cpc_message verdict = {.type = CPC_REFUSAL, .link_number = request->link_number};
    mca_cpc_link_t *link =
        exchange->host->offer(&exchange->module, request->request, verdict.reply);
    if (!link) {
        post(exchange, peer, &verdict);
        return NULL;
    }

    struct cpc_handshake *handshake = create(exchange, link, peer, request->link_number);
    if (!handshake) {
        tell_failure(exchange, peer, request->link_number, "out of memory");
        exchange->host->failed(link, "out of memory");
        return NULL;
    }
    memcpy(handshake->reply, verdict.reply, sizeof(handshake->reply));
    handshake->peer_has_link = true;
    return handshake;
}

static void take_request(struct cpc_exchange *exchange, struct rdgram_peer *peer,
                         struct cpc_handshake *handshake, const struct cpc_message *request)
{
    if (!handshake) {
        handshake = offer(exchange, peer, request);
    }
    if (handshake && handshake->state == CPC_HANDSHAKE_WAITING) {
        exchange->protocol->requested(handshake, request);
    } else if (handshake) {
        cpc_handshake_unexpected(handshake, request);
    }
}

static void take_ending(struct cpc_handshake *handshake, const struct cpc_message *message)
{
    const mca_cpc_host_t *host = handshake->exchange->host;

    handshake->peer_has_link = false;
    if (message->type == CPC_FAILURE) {
        cpc_handshake_fail(handshake, "the peer reports: %s", message->text);
        return;
    }
    end(handshake);
    if (message->type == CPC_REFUSAL) {
        host->refused(handshake->link, message->reply);
    } else {
        host->closed(handshake->link);
    }
}

static void take_answer(struct cpc_exchange *exchange, struct rdgram_peer *peer,
                        struct cpc_handshake *handshake, const struct cpc_message *answer)
{
    if (!handshake) {
        /* The first withdrawal may have gone down with a stream that was given up. */
        post(exchange, peer,
             &(struct cpc_message){.type = CPC_WITHDRAW, .link_number = answer->link_number});
    } else if (handshake->state == CPC_HANDSHAKE_ASKED) {
        exchange->protocol->answered(handshake, answer);
    } else {
        cpc_handshake_unexpected(handshake, answer);
    }
}

static void on_received(void *context, struct rdgram_peer *peer, void *data, size_t length)
{
    struct cpc_exchange *exchange = context;
    struct cpc_message message;
    bool valid = cpc_message_decode(exchange->protocol->name, data, length, &message);

    free(data);
    if (!valid) {
        exchange->dropped_messages++;
        return;
    }
    struct cpc_handshake *handshake = find(
        exchange, peer, handle_of(message.link_number, !cpc_message_is_from_active(message.type)));
    if (handshake && handshake->state == CPC_HANDSHAKE_ENDED) {
        return;
    }

    switch (message.type) {
    case CPC_REQUEST:
    case CPC_XRC_REQUEST:
        take_request(exchange, peer, handshake, &message);
        break;
    case CPC_RESPONSE:
    case CPC_XRC_RESPONSE:
    case CPC_NOT_READY:
        take_answer(exchange, peer, handshake, &message);
        break;
    case CPC_REFUSAL:
    case CPC_FAILURE:
    case CPC_WITHDRAW:
    case CPC_CLOSE:
        if (handshake) {
            take_ending(handshake, &message);
        }
        break;
    }
}

static void on_sent(void *context, struct rdgram_peer *peer, void *cookie, int status)
{
    struct cpc_exchange *exchange = context;
    struct cpc_handshake *handshake = find(exchange, peer, (uintptr_t) cookie);

    if (!handshake || handshake->state == CPC_HANDSHAKE_ENDED) {
        return;
    }
    if (handshake->link->active && handshake->state != CPC_HANDSHAKE_ASKED) {
        return; /* the answer has overtaken the acknowledgement */
    }
    if (status == -ETIMEDOUT) {
        cpc_handshake_fail(handshake,
                           "no datagram from %s was acknowledged for %.3g s: a link is down, or "
                           "the peer is stopped or gone",
                           exchange->port->name, patience_seconds(exchange));
    } else if (status != 0) {
        cpc_handshake_fail(handshake, "a handshake message was refused: %s", strerror(-status));
    } else if (handshake->state == CPC_HANDSHAKE_ASKED) {
        kit_timers_arm(&exchange->timers, &handshake->timer, exchange->now + exchange->patience_us);
    }
}

int cpc_exchange_init(struct cpc_exchange *exchange, const struct cpc_protocol *protocol,
                      const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                      const struct cpc_timing *timing, uint64_t token)
{
    *exchange = (struct cpc_exchange){
        .module = {.fd = -1, .connect = connect_link, .close = close_link},
        .protocol = protocol,
        .port = port,
        .host = host,
        .token = token,
        .patience_us = timing->resend_us * (timing->max_retry + 1),
    };
    kit_list_init(&exchange->starting);

    exchange->rdgram = rdgram_create(&(struct rdgram_config){
        .token = exchange->token,
        .packet_size = RDGRAM_MIN_PACKET,
        .first_timeout_us = FIRST_RESEND_US,
        .max_timeout_us = timing->resend_us,
        .give_up_us = exchange->patience_us,
        .max_message = CPC_MESSAGE_MAX,
        .callbacks = {.received = on_received, .sent = on_sent},
        .context = exchange,
    });
    return exchange->rdgram ? 0 : -errno;
}

void cpc_exchange_attach(struct cpc_exchange *exchange, struct rdgram_link *link,
                         const struct rdgram_address *address)
{
    struct cpc_contact contact = {
        .token = exchange->token, .address = *address, .xrc_domain = exchange->port->xrc_domain};

    exchange->link = link;
    exchange->address = *address;
    exchange->module.blob_size =
        cpc_contact_encode(exchange->protocol->name, &contact, exchange->module.blob);
}

uint64_t cpc_exchange_step(struct cpc_exchange *exchange, uint64_t now_us)
{
    struct kit_list *node;

    exchange->now = now_us;
    kit_timers_run(&exchange->timers, now_us);
    while ((node = kit_list_pop_front(&exchange->starting))) {
        exchange->protocol->start(kit_container_of(node, struct cpc_handshake, turn));
    }
    rdgram_step(exchange->rdgram, now_us);
    if (!kit_list_empty(&exchange->starting)) {
        return now_us;
    }
    return MIN(rdgram_deadline(exchange->rdgram), kit_timers_next(&exchange->timers));
}

void cpc_exchange_destroy(struct cpc_exchange *exchange)
{
    rdgram_destroy(exchange->rdgram);
    kit_hash_clear(&exchange->handshakes);
    kit_hash_clear(&exchange->shared);
}
