#include "contrib/acm/exchange.h"

/* A transaction ID is 32 bits: the exchange's ID, then the number of the try. */
#define TRY_BITS 4
#define TRY_MASK ((1U << TRY_BITS) - 1)
#define ID_MASK  (UINT32_MAX >> TRY_BITS)

void lane_init(struct lane *lane, struct schedule *schedule, const struct lane_rules *rules)
{
    *lane = (struct lane){.rules = *rules, .schedule = schedule};
    kit_list_init(&lane->queued);
    kit_list_init(&lane->sent);
}

static struct exchange *exchange_of(struct kit_list *link)
{
    return kit_container_of(link, struct exchange, link);
}

static uint64_t patience(const struct lane *lane)
{
    return lane->rules.tries * lane->rules.try_time;
}

static void wake_at(struct exchange *exchange, uint64_t deadline)
{
    kit_timers_arm(&exchange->lane->schedule->timers, &exchange->timer, deadline);
}

static void send_try(struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    const struct lane_rules *rules = &lane->rules;
    uint64_t now = lane->schedule->now;
    bool slot_ends_first =
        exchange->has_slot && rules->slot_time && rules->slot_time < rules->try_time;
    exchange->try_ends = now + rules->try_time;
    wake_at(exchange, slot_ends_first ? now + rules->slot_time : exchange->try_ends);
    exchange->tries_made++;

    /* Without memory the try is as good as lost, and the timer covers that. */
    if (kit_hash_put(&lane->by_id, &exchange->id, sizeof(exchange->id), exchange) == 0) {
        rules->send(exchange, exchange->id << TRY_BITS | (exchange->tries_made & TRY_MASK));
    }
}

static void send_first_try(struct exchange *exchange)
{
    exchange->id = ++exchange->lane->schedule->last_id & ID_MASK;
    exchange->tries_made = 0;
    send_try(exchange);
}

static void fill_slots(struct lane *lane)
{
    while (lane->slots_taken < lane->rules.depth && !kit_list_empty(&lane->queued)) {
        struct exchange *exchange = exchange_of(kit_list_pop_front(&lane->queued));
        kit_list_push_back(&lane->sent, &exchange->link);
        exchange->has_slot = true;
        lane->slots_taken++;
        send_first_try(exchange);
    }
}

static void release_slot(struct exchange *exchange)
{
    if (exchange->has_slot) {
        exchange->has_slot = false;
        exchange->lane->slots_taken--;
        fill_slots(exchange->lane);
    }
}

static void forget_id(struct exchange *exchange)
{
    if (exchange->tries_made) {
        kit_hash_remove(&exchange->lane->by_id, &exchange->id, sizeof(exchange->id));
    }
}

void exchange_end(struct exchange *exchange)
{
    if (!exchange->lane) {
        return;
    }
    kit_timers_cancel(&exchange->lane->schedule->timers, &exchange->timer);
    kit_list_remove(&exchange->link);
    forget_id(exchange);
    release_slot(exchange);
    exchange->lane = NULL;
}

static void expire(struct exchange *exchange)
{
    const struct lane *lane = exchange->lane;
    exchange_end(exchange);
    lane->rules.expire(exchange);
}

static void check_queued(struct exchange *exchange)
{
    const struct lane *lane = exchange->lane;
    uint64_t deadline = lane->last_reply + patience(lane);
    if (deadline > lane->schedule->now) {
        wake_at(exchange, deadline);
    } else {
        expire(exchange);
    }
}

static void check_sent(struct exchange *exchange)
{
    const struct lane *lane = exchange->lane;
    if (lane->rules.slot_time) {
        release_slot(exchange);
    }
    if (lane->schedule->now < exchange->try_ends) {
        wake_at(exchange, exchange->try_ends);
    } else if (exchange->tries_made < lane->rules.tries) {
        send_try(exchange);
    } else {
        expire(exchange);
    }
}

static void on_timer(struct kit_timer *timer)
{
    struct exchange *exchange = kit_container_of(timer, struct exchange, timer);
    if (exchange->tries_made) {
        check_sent(exchange);
    } else {
        check_queued(exchange);
    }
}

void exchange_begin(struct exchange *exchange, struct lane *lane)
{
    *exchange = (struct exchange){.lane = lane};
    kit_timer_init(&exchange->timer, on_timer);
    kit_list_push_back(&lane->queued, &exchange->link);
    if (!lane->rules.slot_time) {
        wake_at(exchange, lane->schedule->now + patience(lane));
    }
    fill_slots(lane);
}

static void exchange_restart(struct exchange *exchange)
{
    if (exchange->lane && exchange->tries_made) {
        forget_id(exchange);
        send_first_try(exchange);
    }
}

void lane_restart(struct lane *lane)
{
    kit_list_for_each (link, &lane->sent) {
        exchange_restart(exchange_of(link));
    }
}

struct exchange *lane_match(struct lane *lane, uint64_t tid)
{
    uint32_t id = tid >> TRY_BITS;
    struct exchange *exchange =
        tid <= UINT32_MAX ? kit_hash_get(&lane->by_id, &id, sizeof(id)) : NULL;
    if (exchange) {
        lane->last_reply = lane->schedule->now;
    }
    return exchange;
}

void lane_close(struct lane *lane)
{
    /* The queue goes first, so that no freed slot is filled from it. */
    for (struct kit_list *link; (link = kit_list_pop_front(&lane->queued));) {
        expire(exchange_of(link));
    }
    for (struct kit_list *link; (link = kit_list_pop_front(&lane->sent));) {
        expire(exchange_of(link));
    }
    kit_hash_clear(&lane->by_id);
}
