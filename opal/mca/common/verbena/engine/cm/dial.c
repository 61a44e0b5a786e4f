#include "opal/mca/common/verbena/engine/cm/dial.h"

#include <sys/param.h>

#include "opal/mca/common/verbena/engine/cm/handshake.h"
#include "opal/mca/common/verbena/engine/cm/lifecycle.h"
#include "opal/mca/common/verbena/engine/cm/peer_error.h"

/* How long a handshake has before the next rail is tried beside it. */
#define HEAD_START SECOND

/* The delay after a failure doubles, up to a bound that depends on how much the slot is missed. */
#define FIRST_DELAY          (5 * MILLISECOND)
#define LONGEST_IF_NEEDED    (500 * MILLISECOND)
#define LONGEST_IF_IT_WORKED (2 * SECOND)
#define LONGEST_OTHERWISE    (60 * SECOND)

static void dial_soon(struct remote *remote)
{
    context_schedule(remote->cm->context, &remote->dial_timer, 0);
    context_start_polling(remote->cm->context);
}

void dial_want_lane(struct remote *remote, unsigned lane)
{
    if (!(remote->lanes_wanted & 1U << lane)) {
        peer_error_skip_idleness(remote);
        remote->lanes_wanted |= 1U << lane;
        dial_soon(remote);
    }
}

void dial_want_slot(struct remote *remote, struct conn_slot *slot)
{
    if (slot && !slot->conn && !slot->wanted && remote->cm->rc->ports[slot->local]->active) {
        slot->wanted = true;
        dial_soon(remote);
    }
}

void dial_drop_half_open(struct remote *remote, uint64_t age)
{
    uint64_t now = context_now(remote->cm->context);
    kit_list_each (conn, &remote->conns, struct conn, sibling_node) {
        if (conn->state == CONN_CONNECTING && conn->duplex && !conn->cpc.active &&
            now >= cm_conn_of(conn)->since + age) {
            conn_time_out(conn);
        }
    }
}

void dial_afresh(struct remote *remote)
{
    kit_list_each (slot, &remote->slots, struct conn_slot, node) {
        if (slot->conn && slot->conn->state == CONN_CONNECTING && slot->conn->cpc.active) {
            conn_time_out(slot->conn);
        }
        slot->failed_at = 0;
        slot->not_before = 0;
        slot->last_chance = true;
    }
    dial_soon(remote);
}

void dial_reconsider(struct remote *remote)
{
    if (remote->lanes_wanted) {
        dial_soon(remote);
    }
}

void dial_avoid_ports(struct remote *remote, uint8_t down)
{
    remote->ports_down = down;
    dial_reconsider(remote);
}

static uint64_t retry_time(const struct conn_slot *slot, uint64_t longest)
{
    uint64_t delay = slot->failures ? FIRST_DELAY << MIN(slot->failures - 1, 20) : 0;
    return MAX(slot->failed_at + MIN(delay, longest), slot->not_before);
}

/* Whether the worse rails should wait for what is under way in this slot. */
static bool looks_promising(const struct conn_slot *slot, uint64_t now)
{
    if (!slot->conn) {
        return now < slot->not_before && slot->failures < 2;
    }
    return slot->conn->state != CONN_CONNECTING ||
           (now < cm_conn_of(slot->conn)->since + HEAD_START && slot->failures == 0);
}

static bool is_open(const struct remote *remote, const struct rail *rail, unsigned ports)
{
    return remote->cm->rc->ports[rail->local]->active && ports & 1U << rail->remote;
}

/* When there is room for few retries, chance could give them all to a rail that leads nowhere. So
 * of those that were put off, the one that failed longest ago goes before the one that is due. */
static void retry_longest_waiting(struct remote *remote, const struct rail *due,
                                  const struct conn_slot *due_slot, unsigned ports)
{
    const struct rail *first = due;
    uint64_t failed_at = due_slot->failed_at;
    for (const struct rail *rail = remote->rails; rail < remote->rails + remote->rail_count;
         rail++) {
        const struct conn_slot *slot = conn_slot_find(remote, rail, due_slot->lane);
        if (slot && !slot->conn && slot->failures > 0 && slot->refusals > 0 &&
            is_open(remote, rail, ports) &&
            (slot->failed_at < failed_at || (slot->failed_at == failed_at && rail < first))) {
            first = rail;
            failed_at = slot->failed_at;
        }
    }
    if (first != due) {
        handshake_start(remote, first, conn_slot_find(remote, first, due_slot->lane));
    }
}

/* Works down the rails to these ports of the peer. True once one has a fresh handshake, or must
 * wait for a QP. Sets when to look again. */
static bool try_rails(struct remote *remote, unsigned lane, unsigned ports, uint64_t now,
                      uint64_t *again)
{
    for (const struct rail *rail = remote->rails; rail < remote->rails + remote->rail_count;
         rail++) {
        struct conn_slot *slot = conn_slot_get(remote, rail->local, rail->remote, lane, false);
        if (!slot || !is_open(remote, rail, ports)) {
            continue;
        }
        if (!slot->conn && now >= retry_time(slot, LONGEST_IF_NEEDED)) {
            if (slot->failures > 0) {
                retry_longest_waiting(remote, rail, slot, ports);
            }
            slot->wanted = false;
            handshake_start(remote, rail, slot);
        }
        if (!kit_list_empty(&remote->queue_node)) {
            *again = KIT_NEVER;
            return true;
        }
        if (!slot->conn) {
            *again = MIN(*again, retry_time(slot, LONGEST_IF_NEEDED));
        }
        if (looks_promising(slot, now)) {
            return true;
        }
    }
    return false;
}

static bool has_overdue_handshake(const struct remote *remote, unsigned lane, uint64_t now)
{
    kit_list_each (conn, &remote->conns, struct conn, sibling_node) {
        if (conn->state == CONN_CONNECTING && conn->cpc.active && conn->lane == lane &&
            now >= cm_conn_of(conn)->since + HEAD_START) {
            return true;
        }
    }
    return false;
}

/* Nobody tells us when a port is up again, so those that were down are still tried: last, or as
 * soon as one of the others does not answer. Returns when to look again. */
static uint64_t find_conn(struct remote *remote, unsigned lane, uint64_t now)
{
    uint64_t again = now + LONGEST_IF_NEEDED;
    unsigned down = remote->ports_down;
    bool hopeful = try_rails(remote, lane, ~down, now, &again);
    if (down && kit_list_empty(&remote->queue_node) &&
        (!hopeful || has_overdue_handshake(remote, lane, now))) {
        try_rails(remote, lane, down, now, &again);
    }
    return again;
}

static uint64_t add_wanted_conns(struct remote *remote, unsigned lane, uint64_t now)
{
    uint64_t again = KIT_NEVER;
    for (const struct rail *rail = remote->rails; rail < remote->rails + remote->rail_count;
         rail++) {
        struct conn_slot *slot = conn_slot_find(remote, rail, lane);
        if (!slot || !slot->wanted) {
            continue;
        }
        uint64_t due =
            retry_time(slot, slot->has_worked ? LONGEST_IF_IT_WORKED : LONGEST_OTHERWISE);
        if (!slot->conn && now < due) {
            again = MIN(again, due);
            continue;
        }
        slot->wanted = false;
        if (!slot->conn) {
            handshake_start(remote, rail, slot);
        }
    }
    return again;
}

void dial_due(struct kit_timer *timer)
{
    struct remote *remote = kit_container_of(timer, struct remote, dial_timer);
    struct context *context = remote->cm->context;
    if (context->failed || (remote->interrupted && !context->config.recovery_timeout)) {
        return;
    }
    if (!remote->cm->events->has_work(remote)) {
        remote->lanes_wanted = 0;
    }
    uint64_t now = context_now(context);
    uint64_t again = KIT_NEVER;
    for (unsigned lane = 0;
         lane < context->config.layout.count && kit_list_empty(&remote->queue_node); lane++) {
        uint64_t needed =
            remote->lanes_wanted & 1U << lane ? find_conn(remote, lane, now) : KIT_NEVER;
        uint64_t optional = remote->gone ? KIT_NEVER : add_wanted_conns(remote, lane, now);
        again = MIN(again, MIN(needed, optional));
    }
    if (again != KIT_NEVER) {
        context_schedule(context, timer, again > now ? again - now : 0);
    }
}
