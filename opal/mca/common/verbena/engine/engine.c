/* An engine's life, and the tables that join its layers. */
#include "opal/mca/common/verbena/engine/engine.h"

#include <errno.h>

#include "opal/mca/common/verbena/engine/async/thread.h"
#include "opal/mca/common/verbena/engine/base/diag.h"
#include "opal/mca/common/verbena/engine/cm/dial.h"
#include "opal/mca/common/verbena/engine/cm/handshake.h"
#include "opal/mca/common/verbena/engine/cm/lifecycle.h"
#include "opal/mca/common/verbena/engine/cm/limit.h"
#include "opal/mca/common/verbena/engine/cm/port.h"
#include "opal/mca/common/verbena/engine/mem/pool.h"
#include "opal/mca/common/verbena/engine/mem/registration.h"
#include "opal/mca/common/verbena/engine/peer/backlog.h"
#include "opal/mca/common/verbena/engine/peer/completion.h"
#include "opal/mca/common/verbena/engine/peer/route.h"
#include "opal/mca/common/verbena/engine/peer/transfer.h"
#include "opal/mca/common/verbena/engine/rc/transport.h"

/* What a provider pins for a CQ and the first QP, roughly. */
#define PROVIDER_BYTES (32 << 10)

static void conn_broken(struct conn *conn, const char *cause)
{
    if (cause) {
        conn_end(conn, cause);
    } else {
        conn_end_by_peer(conn);
    }
}

static const struct rc_events rc_events = {
    .drain = completion_drain_device,
    .broken = conn_broken,
    .unconfirmed = completion_never,
};

static struct remote *find_remote(struct cm *cm, struct verbena_name name)
{
    struct verbena_peer *peer = peer_get(engine_of(cm->rc), name);
    return peer ? &peer->remote : NULL;
}

static bool has_work(const struct remote *remote)
{
    return peer_has_work(peer_of(remote)) || peer_of(remote)->vigil.news_ticks;
}

static const struct cm_events cm_events = {
    .find_remote = find_remote,
    .has_work = has_work,
    .changed = route_conn_changed,
    .freed = route_conn_freed,
    .copy_out = receive_copy_out,
};

static bool refuse_message(struct verbena_peer *peer, uint8_t tag, const void *data, size_t length,
                           void *context)
{
    (void) peer, (void) tag, (void) data, (void) length, (void) context;
    return false;
}

struct verbena_engine *verbena_create(const struct verbena_config *config,
                                      const struct verbena_host *host)
{
    struct verbena_engine *engine = calloc(1, sizeof(*engine) + sizeof(struct service));
    if (!engine || !conn_table_init(&engine->rc.table)) {
        free(engine);
        return NULL;
    }
    context_init(&engine->context, config, host);
    engine->mem.context = &engine->context;
    pools_init(&engine->mem);

    engine->rc.context = &engine->context;
    engine->rc.mem = &engine->mem;
    engine->rc.transport = config->layout.xrc ? &transport_xrc : &transport_rc;
    engine->rc.events = &rc_events;
    kit_list_init(&engine->rc.rings);
    kit_list_init(&engine->rc.qps);

    engine->cm.context = &engine->context;
    engine->cm.rc = &engine->rc;
    engine->cm.events = &cm_events;
    lifecycle_init(&engine->cm);
    limit_init(&engine->cm);

    kit_list_init(&engine->inbox);
    kit_list_init(&engine->done);
    kit_list_init(&engine->waiting);
    kit_list_init(&engine->peers);
    kit_list_init(&engine->watched);
    engine->batching = config->batching;
    engine->control_lane = (uint8_t) layout_lane(&config->layout, WIRE_CONTROL_MAX);
    for (unsigned tag = 0; tag <= UINT8_MAX; tag++) {
        engine->handlers[tag].handle = refuse_message;
    }
    engine->service = (struct service *) (engine + 1);
    service_init(engine->service, engine);
    return engine;
}

bool verbena_add_port(struct verbena_engine *engine, struct hca_port *port, unsigned distance,
                      char *cause, size_t size)
{
    return port_add(&engine->cm, port, distance, cause, size);
}

static size_t least_own_bytes(const struct verbena_engine *engine)
{
    const struct layout *layout = &engine->context.config.layout;
    size_t own = pools_least_bytes(&engine->mem) + credit_slots_least_bytes();
    for (unsigned lane = 0; lane < layout->count; lane++) {
        own += rq_least_bytes(&layout->lanes[lane]);
    }
    return own;
}

static size_t most_cpc_bytes(const struct verbena_engine *engine)
{
    size_t most = 0;
    for (unsigned i = 0; i < engine->rc.device_count; i++) {
        size_t bytes = ports_cpc_bytes(&engine->cm, engine->rc.devices[i], false);
        most = bytes > most ? bytes : most;
    }
    return most;
}

struct verbena_needs verbena_least_pinned(const struct verbena_engine *engine)
{
    size_t own = least_own_bytes(engine);
    return (struct verbena_needs){
        .on_each_device = own + most_cpc_bytes(engine),
        .in_all = own * engine->rc.device_count + ports_cpc_bytes(&engine->cm, NULL, true) +
                  PROVIDER_BYTES,
    };
}

int verbena_start(struct verbena_engine *engine)
{
    struct verbena_config *config = &engine->context.config;
    config->max_pinned -= config->max_pinned ? most_cpc_bytes(engine) : 0;
    size_t wanted = pools_wanted_bytes(&engine->mem);
    for (unsigned lane = 0; lane < config->layout.count; lane++) {
        wanted += rq_wanted_bytes(&config->layout.lanes[lane]);
    }
    budget_settle(&engine->mem.budget, config, least_own_bytes(engine), wanted,
                  ports_cpc_bytes(&engine->cm, NULL, false));
    limit_settle(&engine->cm);
    int error = ports_publish(&engine->cm) ? registrations_open(&engine->mem) : -ENOMEM;
    return error || engine->context.host.wake ? error : thread_start(engine);
}

/* Whatever fails here is tried again, and reported, when a connection needs it. */
void verbena_activate(struct verbena_engine *engine)
{
    engine_enter(engine);
    if (!engine->active) {
        engine->active = true;
        ports_start_cpcs(&engine->cm);
        context_wake_service(&engine->context);
        struct device *device = engine->rc.devices[0];
        const struct lane *lane = &engine->context.config.layout.lanes[0];
        if (device_start(device) == 0 && pools_fill(&engine->mem) == 0 &&
            rq_is_shared(device, lane)) {
            rq_get(device, lane, rq_prefers_short(device, lane));
        }
    }
    engine_leave(engine);
}

static void stop_service(struct verbena_engine *engine)
{
    engine_enter(engine);
    engine->context.stopping = true;
    context_wake_service(&engine->context);
    engine_leave(engine);
    if (engine->service->has_thread) {
        thread_join(engine);
    } else if (engine->active) {
        verbena_serve(engine, VERBENA_EVENT_WAKE);
    }
}

static void discard_transfers(struct verbena_engine *engine, struct kit_list *queue)
{
    for (struct op *op; (op = kit_list_pop(queue, struct op, node));) {
        transfer_of(op)->whole->op.completion = NULL;
        transfer_finish(engine, transfer_of(op));
    }
}

static void free_peers(struct verbena_engine *engine)
{
    /* Each QP's last completions may bring messages for any connection. */
    kit_list_each (managed, &engine->cm.closed, struct cm_conn, node) {
        qp_leave(&managed->conn);
        ring_destroy(&managed->conn);
    }
    receive_discard_inbox(engine);
    kit_list_each (peer, &engine->peers, struct verbena_peer, node) {
        receive_discard_early(peer);
    }
    conns_reap(&engine->cm, true);
    kit_list_each_safe (peer, &engine->peers, struct verbena_peer, node) {
        backlog_drop(peer);
        discard_transfers(engine, &peer->transfers);
        discard_transfers(engine, &peer->atomics);
        peer_free(peer);
    }
    kit_hash_clear(&engine->peers_by_name);
}

void verbena_destroy(struct verbena_engine *engine)
{
    stop_service(engine);
    free_peers(engine);
    for (unsigned i = 0; i < engine->rc.device_count; i++) {
        kit_list_each_safe (rq, &engine->rc.devices[i]->shared_queues, struct rq, node) {
            rq_destroy(rq);
        }
    }
    pools_free(&engine->mem);
    registrations_close(&engine->mem);
    ports_close(&engine->cm);
    conn_table_free(&engine->rc.table);
    free(engine->spare_transfer);
    free(engine);
}

mca_cpc_host_t verbena_cpc_calls(void)
{
    return handshake_cpc_calls;
}

mca_cpc_link_t *verbena_cpc_offer(struct verbena_engine *engine, mca_cpc_module_t *module,
                                  const uint8_t request[MCA_CPC_REQUEST_SIZE],
                                  uint8_t reply[MCA_CPC_REPLY_SIZE])
{
    return handshake_offer(&engine->cm, module, request, reply);
}

void verbena_out_of_memory(struct verbena_engine *engine, const char *what)
{
    engine_enter(engine);
    diag_fail_to_allocate(&engine->context, what);
    engine_leave(engine);
}

const void *verbena_modex(const struct verbena_engine *engine, size_t *size)
{
    *size = engine->cm.modex_size;
    return engine->cm.modex_bytes;
}

struct verbena_peer *verbena_peer(struct verbena_engine *engine, struct verbena_name name)
{
    engine_enter(engine);
    struct verbena_peer *peer = peer_get(engine, name);
    if (!peer) {
        diag_fail_to_allocate(&engine->context, "a peer");
    }
    engine_leave(engine);
    return peer;
}

struct verbena_name verbena_peer_name(const struct verbena_peer *peer)
{
    return peer->remote.name;
}

bool verbena_peer_has_modex(struct verbena_peer *peer)
{
    engine_enter(peer->engine);
    bool known = peer->remote.has_modex;
    engine_leave(peer->engine);
    return known;
}

void verbena_peer_set_modex(struct verbena_peer *peer, const void *bytes, size_t size)
{
    struct remote *remote = &peer->remote;
    engine_enter(peer->engine);
    if (!remote->has_modex) {
        remote->modex_size = 0; /* of the chunks that have come so far */
        remote_append_modex(remote, bytes, size);
        remote_read_modex(remote);
        dial_reconsider(remote);
    }
    engine_leave(peer->engine);
}

bool verbena_peer_reachable(struct verbena_peer *peer)
{
    engine_enter(peer->engine);
    bool reachable = peer->remote.rail_count > 0;
    engine_leave(peer->engine);
    return reachable;
}
