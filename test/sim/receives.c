#include "test/sim/receives.h"

#include <stdlib.h>
#include <sys/param.h>

#include "opal/mca/common/verbena/engine/locked.h"
#include "test/sim/audit.h"
#include "test/sim/flow.h"
#include "test/sim/node.h"
#include "test/sim/pattern.h"

enum {
    TAG_EAGER = VERBENA_TAG_APPLICATION + 1,
    TAG_OFFER,
    TAG_PULLED,
};

#define LONGEST_PULL 300000

struct message {
    struct exchange *exchange;
    struct verbena_completion left;
    struct verbena_pull pull;
    bool arrived;
};

/* Sends from one rank to another, all begun at once, and their receives, all posted at once. */
struct exchange {
    struct kit_timer send_timer, post_timer;
    unsigned number;
    struct node *from, *to;
    unsigned count;
    size_t size;
    uint64_t key;
    bool is_urgent;

    bool sent, posted;
    uint8_t *source, *sink;
    struct verbena_memory *offered; /* NULL if the messages are eager */
    struct message *messages;
    unsigned reusable; /* the messages before this one no longer need their source */
    unsigned unfilled, unanswered;
};

/* It begins every message, and is as long as a verbena_short_header. */
struct envelope {
    uint32_t exchange, index;
    uint64_t order; /* in its lane */
};

static struct exchange **exchanges;
static unsigned exchange_count;

static struct lane_order {
    uint64_t sent, arrived;
} orders[MOST_NODES][MOST_NODES][VERBENA_MAX_LANES];

static struct lane_order *order_of(const struct node *from, const struct node *to, size_t length)
{
    return &orders[from->index][to->index][layout_lane(&world.site.config.layout, length)];
}

static unsigned index_of(const struct message *message)
{
    return (unsigned) (message - message->exchange->messages);
}

static struct envelope envelope_for(const struct message *message, const struct node *from,
                                    const struct node *to, size_t payload_size)
{
    return (struct envelope){message->exchange->number, index_of(message),
                             order_of(from, to, sizeof(struct envelope) + payload_size)->sent++};
}

static struct flow *flow_of(const struct exchange *exchange)
{
    return &pair_of(exchange->from, exchange->to)->flows[FLOW_POSTED];
}

static void finish_duty(struct node *node)
{
    job.duties[node->index]--;
    node_poll_soon(node);
}

/* The receiver, with its engine locked */

static void finish_receive(struct exchange *exchange)
{
    struct verbena_awaited *awaited = verbena_awaited(exchange->to->engine);
    awaited->all--;
    awaited->urgent -= exchange->is_urgent;
    flow_moves(flow_of(exchange), 1);
    if (--exchange->unfilled == 0) {
        finish_duty(exchange->to);
    }
}

static void pulled(struct verbena_pull *pull)
{
    const struct message *message = kit_container_of(pull, struct message, pull);
    struct exchange *exchange = message->exchange;
    REQUIRE(holds(pull->local, pull->size, exchange->key + index_of(message)),
            "rank %u's pull is complete, and its data is wrong", exchange->to->index);
    struct envelope envelope = envelope_for(message, exchange->to, exchange->from, 0);
    verbena_answer(pull->peer, TAG_PULLED, &envelope, sizeof(envelope));
    flow_moves(&pair_of(exchange->to, exchange->from)->flows[FLOW_ONE_SIDED], 0);
    finish_receive(exchange);
}

static void match(struct message *message)
{
    if (message->pull.size) {
        verbena_pull(&message->pull);
    } else {
        finish_receive(message->exchange);
    }
}

static void take_offer(struct message *message, struct verbena_peer *peer)
{
    const struct exchange *exchange = message->exchange;
    size_t offset = index_of(message) * exchange->size;
    message->pull = (struct verbena_pull){.peer = peer,
                                          .local = exchange->sink + offset,
                                          .size = exchange->size,
                                          .remote = (uintptr_t) exchange->source + offset,
                                          .done = pulled};
    memcpy(&message->pull.key, exchange->offered, sizeof(message->pull.key));
}

/* The sender */

static void withdraw_offer(struct verbena_completion *completion)
{
    struct exchange *exchange = kit_container_of(completion, struct message, left)->exchange;
    verbena_deregister(exchange->from->engine, exchange->offered);
    finish_duty(exchange->from);
}

static void take_answer(struct message *message)
{
    struct exchange *exchange = message->exchange;
    memset(exchange->source + index_of(message) * exchange->size, 0, exchange->size);
    if (--exchange->unanswered == 0) {
        message->left.done = withdraw_offer;
        verbena_complete_locked(exchange->from->engine, &message->left);
    }
}

/* Overwrites the sources, as an application may once its sends are complete. */
static void reuse_up_to(const struct message *message)
{
    struct exchange *exchange = message->exchange;
    for (; exchange->reusable <= index_of(message); exchange->reusable++) {
        memset(exchange->source + exchange->reusable * exchange->size, 0, exchange->size);
        if (exchange->reusable + 1 == exchange->count) {
            finish_duty(exchange->from);
        }
    }
}

static void has_left(struct verbena_completion *completion)
{
    reuse_up_to(kit_container_of(completion, struct message, left));
}

static void send_eagerly(struct message *message, struct verbena_peer *peer)
{
    const struct exchange *exchange = message->exchange;
    const uint8_t *payload = exchange->source + index_of(message) * exchange->size;
    struct envelope envelope = envelope_for(message, exchange->from, exchange->to, exchange->size);
    struct verbena_short_header header;
    memcpy(&header, &envelope, sizeof(header));
    message->left.done = has_left;
    bool asks = index_of(message) + 1 == exchange->count || chance(30);
    if ((chance(70) && verbena_try_send_short(peer, TAG_EAGER, header, payload, exchange->size)) ||
        verbena_send(peer, TAG_EAGER, &envelope, sizeof(envelope), payload, exchange->size,
                     asks ? &message->left : NULL)) {
        reuse_up_to(message);
    }
}

/* Both */

static bool take(struct verbena_peer *peer, uint8_t tag, const void *data, size_t size,
                 void *context)
{
    const struct node *node = context;
    const struct node *other = &job.nodes[verbena_peer_name(peer).vpid];
    struct envelope envelope;
    REQUIRE(size >= sizeof(envelope), "rank %u gets a wrong message", node->index);
    memcpy(&envelope, data, sizeof(envelope));
    REQUIRE(envelope.order == order_of(other, node, size)->arrived++,
            "rank %u gets a message twice, or out of order", node->index);
    REQUIRE(envelope.exchange < exchange_count &&
                envelope.index < exchanges[envelope.exchange]->count,
            "rank %u gets a message that was not sent", node->index);
    struct exchange *exchange = exchanges[envelope.exchange];
    struct message *message = &exchange->messages[envelope.index];
    flow_moves(&pair_of(other, node)->flows[FLOW_POSTED], 0);
    if (tag == TAG_PULLED) {
        take_answer(message);
        return true;
    }
    if (tag == TAG_OFFER) {
        take_offer(message, peer);
    } else {
        REQUIRE(size == sizeof(envelope) + exchange->size &&
                    holds((const uint8_t *) data + sizeof(envelope), exchange->size,
                          exchange->key + envelope.index),
                "rank %u gets a wrong message", node->index);
    }
    message->arrived = true;
    if (exchange->posted) {
        match(message);
    }
    return true;
}

void receives_install(struct node *node)
{
    for (unsigned tag = TAG_EAGER; tag <= TAG_PULLED; tag++) {
        verbena_set_locked_handler(node->engine, (uint8_t) tag, take, node);
    }
}

static bool postpone_while_away(struct kit_timer *timer, const struct node *node)
{
    uint64_t back_at = MAX(node->away_until, node->stopped_until);
    if (world.now < back_at) {
        world_schedule(timer, back_at - world.now);
    }
    return world.now < back_at;
}

static void return_to_application(struct node *node)
{
    audit(node);
    if (chance(25)) {
        node->away_until = world.now + draw_scale(MILLISECOND, 3 * SECOND);
    }
    node_poll_soon(node);
}

static void start_sends(struct kit_timer *timer)
{
    struct exchange *exchange = kit_container_of(timer, struct exchange, send_timer);
    struct node *node = exchange->from;
    if (postpone_while_away(timer, node)) {
        return;
    }
    size_t longest_eager = verbena_longest_message(node->engine) - sizeof(struct envelope);
    exchange->source = allocate_pages(exchange->count * exchange->size);
    exchange->sink = allocate_pages(exchange->count * exchange->size);
    if (exchange->size > longest_eager &&
        verbena_register(node->engine, exchange->source, exchange->count * exchange->size,
                         VERBENA_REMOTE_READ, &exchange->offered) != 0) {
        exchange->size = longest_eager;
    }
    world_log("rank %u to rank %u: %s %u of %zu", node->index, exchange->to->index,
              exchange->offered ? "offers" : "sends", exchange->count, exchange->size);
    exchange->sent = true;
    flow_begins(flow_of(exchange), exchange->posted ? exchange->count : 0);
    struct verbena_peer *peer = node_peer(node, exchange->to);
    for (unsigned i = 0; i < exchange->count; i++) {
        fill(exchange->source + i * exchange->size, exchange->size, exchange->key + i);
        if (exchange->offered) {
            struct envelope envelope = envelope_for(&exchange->messages[i], node, exchange->to, 0);
            verbena_send(peer, TAG_OFFER, &envelope, sizeof(envelope), NULL, 0, NULL);
        } else {
            send_eagerly(&exchange->messages[i], peer);
        }
    }
    return_to_application(node);
    node_poll_soon(exchange->to);
}

static void post_receives(struct kit_timer *timer)
{
    struct exchange *exchange = kit_container_of(timer, struct exchange, post_timer);
    struct node *node = exchange->to;
    if (postpone_while_away(timer, node)) {
        return;
    }
    world_log("rank %u posts %u receives from rank %u", node->index, exchange->count,
              exchange->from->index);
    exchange->posted = true;
    flow_begins(flow_of(exchange), exchange->sent ? exchange->count : 0);
    struct verbena_awaited *awaited = verbena_awaited(node->engine);
    engine_lock_enter(verbena_lock(node->engine));
    bool is_first = (exchange->is_urgent ? awaited->urgent : awaited->all) == 0;
    awaited->all += exchange->count;
    awaited->urgent += exchange->is_urgent ? exchange->count : 0;
    if (is_first) {
        verbena_watch_awaited(node->engine);
    }
    for (unsigned i = 0; i < exchange->count; i++) {
        if (exchange->messages[i].arrived) {
            match(&exchange->messages[i]);
        }
    }
    engine_lock_leave(verbena_lock(node->engine));
    return_to_application(node);
}

void receives_plan(struct node *from, struct node *to, unsigned count, size_t size, uint64_t at)
{
    if (chance(30)) {
        size = draw_scale(MAX(size, 1), LONGEST_PULL);
        count = (unsigned) draw(1, MIN(count, LONGEST_PULL / size));
    }
    struct exchange *exchange = allocate(sizeof(*exchange));
    *exchange = (struct exchange){.number = exchange_count,
                                  .from = from,
                                  .to = to,
                                  .count = count,
                                  .size = size,
                                  .messages = allocate(count * sizeof(struct message)),
                                  .unfilled = count,
                                  .unanswered = count};
    exchange->key = draw(0, UINT64_MAX - 1);
    exchange->is_urgent = chance(50);
    for (unsigned i = 0; i < count; i++) {
        exchange->messages[i].exchange = exchange;
    }
    exchanges = reallocarray(exchanges, exchange_count + 1, sizeof(struct exchange *));
    REQUIRE(exchanges, "the simulator is out of memory");
    exchanges[exchange_count++] = exchange;

    uint64_t delay = at - world.now;
    uint64_t gap = draw_scale(MICROSECOND, SECOND);
    kit_timer_init(&exchange->send_timer, start_sends);
    kit_timer_init(&exchange->post_timer, post_receives);
    world_schedule(&exchange->send_timer, delay);
    world_schedule(&exchange->post_timer, chance(60) ? delay - MIN(delay, gap) : delay + gap);
    job.duties[from->index]++;
    job.duties[to->index]++;
}

void receives_check_progress(void)
{
    for (unsigned i = 0; i < exchange_count; i++) {
        if (exchanges[i]->sent && exchanges[i]->posted && exchanges[i]->unfilled) {
            flow_check(exchanges[i]->from, exchanges[i]->to, FLOW_POSTED);
        }
    }
}

void receives_clear(void)
{
    for (unsigned i = 0; i < exchange_count; i++) {
        free(exchanges[i]->source);
        free(exchanges[i]->sink);
        free(exchanges[i]->messages);
        free(exchanges[i]);
    }
    exchange_count = 0;
    memset(orders, 0, sizeof(orders));
}
