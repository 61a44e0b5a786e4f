#include "test/sim/audit.h"

#include "opal/mca/common/verbena/engine/async/watchdog.h"
#include "opal/mca/common/verbena/engine/peer/peer.h"
#include "opal/mca/common/verbena/engine/peer/transfer.h"
#include "opal/mca/common/verbena/engine/rc/qp.h"
#include "opal/mca/common/verbena/engine/rc/rq.h"
#include "test/sim/verbs.h"

#define CHECK(condition)                                                                           \
    REQUIRE(condition, "rank %u breaks an invariant: %s", node->index, #condition)

static unsigned length_of(const struct kit_list *list)
{
    unsigned length = 0;
    kit_list_for_each (item, list) {
        length++;
    }
    return length;
}

/* Work enters and leaves a queue at its ends, so that is where a buffer would be seen. */
static void audit_waiting_work(const struct node *node, const struct verbena_peer *peer)
{
    const struct kit_list *const queues[] = {&peer->backlog, &peer->control, &peer->transfers};
    for (int i = 0; i < 3; i++) {
        if (!kit_list_empty(queues[i])) {
            struct op *first = op_first(queues[i]);
            struct op *last = kit_container_of(queues[i]->prev, struct op, node);
            CHECK(!first->pool && !last->pool);
            CHECK(queues[i] != &peer->transfers || !transfer_of(first)->bounce);
        }
    }
    /* Something will look at it again. */
    const struct remote *remote = &peer->remote;
    CHECK(!peer_has_queued(peer) || !kit_list_empty(&peer->waiting_node) || node->failure ||
          (remote->lanes_wanted &&
           (remote->dial_timer.armed || !kit_list_empty(&remote->queue_node))));
}

static void audit_cq(const struct node *node, const struct device *device)
{
    int senders = 0;
    int taken = 0;
    kit_list_each (qp, &device->rc->qps, struct qp, node) {
        if (qp->device == device && qp->depth) {
            senders++;
            taken += qp->depth - qp->room;
            CHECK(qp->room >= 0);
        }
    }
    CHECK(device->send_room + taken == device->send_scarce * 2 + (device->send_room + taken) % 2);
    CHECK(device->send_room >= -OWN_CQ_ENTRIES * senders);
    CHECK(device->entries_reserved <= device->cq->cqe);
}

/* Every buffer is spare, promised, idle or not yet consumed. */
static void audit_rq(const struct node *node, const struct rq *rq)
{
    const struct conn_table *table = &rq->device->rc->table;
    int promised = 0;
    int unconsumed = 0;
    for (uint32_t i = 0; i <= table->mask; i++) {
        const struct receive_window *window = table->slots[i] ? &table->slots[i]->window : NULL;
        if (window && window->rq == rq) {
            int credits = (int16_t) (window->granted - window->arrived);
            CHECK(credits >= -1);
            promised += credits + (int) (window->held + window->ring_copies) + 1;
            unconsumed += (int) (window->unconsumed - window->copies);
        }
    }
    CHECK(rq->spare >= 0);
    CHECK(rq->spare + promised + (int) rq->idle_count + unconsumed == (int) rq->buffers);
}

void audit(const struct node *node)
{
    const struct verbena_engine *engine = node->engine;
    if (world.skips_audits) {
        return;
    }
    for (unsigned i = 0; i < engine->rc.device_count; i++) {
        const struct device *device = engine->rc.devices[i];
        CHECK(engine->mem.budget.own[i] <= engine->mem.budget.most);
        if (device->cq) {
            audit_cq(node, device);
        }
        kit_list_each (rq, &device->shared_queues, struct rq, node) {
            audit_rq(node, rq);
        }
    }
    world.has_taken_turns |= engine->cm.contended_until || engine->cm.queue_moved_at;
    CHECK(engine->mem.budget.locked == node->locked);
    CHECK(engine->rc.live_qps <= engine->cm.max_qps);
    kit_list_each (peer, &engine->peers, struct verbena_peer, node) {
        audit_waiting_work(node, peer);
        kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
            CHECK(!kit_list_empty(&peer->vigil.node) || conn->sq.in_flight == conn->sq.probes);
        }
    }
}

void audit_at_rest(const struct node *node, bool after_faults)
{
    const struct verbena_engine *engine = node->engine;
    for (const struct pool *pool = engine->mem.pools; pool < engine->mem.pools + POOL_COUNT;
         pool++) {
        CHECK(length_of(&pool->free) == pool->count);
    }
    CHECK(kit_list_empty(&engine->inbox) && kit_list_empty(&engine->done));
    CHECK(kit_list_empty(&engine->waiting) && kit_list_empty(&engine->watched));
    CHECK(engine->cm.handshakes == 0 && engine->cm.draining == 0 &&
          kit_list_empty(&engine->cm.queue));
    CHECK(engine->mem.registered_bytes == 0);
    kit_list_each (qp, &engine->rc.qps, struct qp, node) {
        CHECK(qp->room == qp->depth);
    }
    kit_list_each (peer, &engine->peers, struct verbena_peer, node) {
        CHECK(!peer_has_work(peer) && peer->transfers_out == 0);
        kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
            CHECK(conn->state == CONN_READY || engine->rc.transport->may_still_receive(conn));
            audit_describe(node, peer->remote.name.vpid);
            CHECK(!conn->window.busy && conn->window.unconsumed == 0);
            CHECK(conn->window.held == 0 || conn->state != CONN_READY);
            CHECK(after_faults || conn->state != CONN_READY ||
                  conn->window.size <= conn->window.first_size + 2);
        }
    }
}

bool audit_application_is_wanted(const struct node *node)
{
    return !kit_list_empty(&node->engine->inbox) || !kit_list_empty(&node->engine->done) ||
           (audit_has_backlog(node) && !node->poll.armed) ||
           (node->engine->context.has_news && node->engine->has_locked_handlers);
}

bool audit_reserve_is_empty(const struct node *node)
{
    return node->engine && kit_list_empty(&node->engine->mem.pools[POOL_RESERVE].free);
}

bool audit_has_backlog(const struct node *node)
{
    return !kit_list_empty(&node->engine->waiting);
}

static const struct verbena_peer *find_peer(const struct node *node, unsigned rank)
{
    struct verbena_name name = {1, rank};
    return node->engine ? kit_hash_get(&node->engine->peers_by_name, &name, sizeof(name)) : NULL;
}

bool audit_knows_peer(const struct node *node, unsigned rank)
{
    const struct verbena_peer *peer = find_peer(node, rank);
    return peer && peer->remote.has_modex && !kit_list_empty(&peer->remote.conns);
}

bool audit_has_conn(const struct node *node, const struct node *other)
{
    const struct verbena_peer *peer = find_peer(node, other->index);
    return peer && !kit_list_empty(&peer->remote.conns);
}

void audit_tick(struct node *node, const struct node *other)
{
    struct verbena_peer *peer = verbena_peer(node->engine, (struct verbena_name){1, other->index});
    engine_enter(node->engine);
    peer_watch(peer);
    watchdog_tick(&node->engine->watchdog);
    engine_leave(node->engine);
}

bool audit_has_dead_conn(const struct node *node, const struct node *other)
{
    const struct verbena_peer *peer = find_peer(node, other->index);
    if (!peer || !other->engine) {
        return false;
    }
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        if (conn_is_up(conn) && conn_sends(conn)) {
            const struct conn *far = conn_find(&other->engine->rc, conn->other_end.id);
            if (!far || far->state >= CONN_ENDED) {
                return true;
            }
        }
    }
    return false;
}

void audit_describe(const struct node *node, unsigned rank)
{
    const struct verbena_peer *peer = find_peer(node, rank);
    if (!peer || !world.verbose) {
        return;
    }
    const struct verbena_engine *engine = node->engine;
    world_log("rank %u to rank %u: messages=%u control=%u transfers=%u out=%u waiting=%d "
              "wanted=%#x queued=%d; qps=%u of %u reserve=%u of %u",
              node->index, rank, length_of(&peer->backlog), length_of(&peer->control),
              length_of(&peer->transfers), peer->transfers_out,
              !kit_list_empty(&peer->waiting_node), peer->remote.lanes_wanted,
              !kit_list_empty(&peer->remote.queue_node), engine->rc.live_qps, engine->cm.max_qps,
              length_of(&engine->mem.pools[POOL_RESERVE].free),
              engine->mem.pools[POOL_RESERVE].count);
    world_log("  awaited=%u inbox=%u done=%u rings=%u away=%d", engine->awaited.all,
              length_of(&engine->inbox), length_of(&engine->done), length_of(&engine->rc.rings),
              node->away_until > world.now);
    kit_list_each (conn, &peer->remote.conns, struct conn, sibling_node) {
        world_log("  connection %u: state=%d port=%u to %u lane=%u active=%d in_flight=%u "
                  "credits=%d window=%u of %u held=%u unconsumed=%u",
                  conn->id, conn->state, conn->port->index, conn->remote_port, conn->lane,
                  conn->cpc.active, conn->sq.in_flight, conn_credits(conn), conn->window.size,
                  conn->window.first_size, conn->window.held, conn->window.unconsumed);
    }
}
