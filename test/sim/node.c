#include "test/sim/node.h"

#include <stdio.h>
#include <sys/param.h>

#include "test/sim/audit.h"
#include "test/sim/cpc.h"
#include "test/sim/verbs.h"

#define LONGEST_POLL_GAP (20 * MILLISECOND)

static uint64_t now(void *context)
{
    (void) context;
    return world.now;
}

static void log_line(void *context, const char *line)
{
    world_log("rank %u: %s", ((struct node *) context)->index, line);
}

static void diag(void *context, enum verbena_severity severity, const char *topic,
                 const char *const facts[])
{
    struct node *node = context;
    for (int i = 0; facts[i]; i++) {
        world_log("rank %u says \"%s\": %s", node->index, topic, facts[i]);
    }
    REQUIRE(severity != VERBENA_WARNING || strcmp(topic, "still trying") == 0, "rank %u warns: %s",
            node->index, topic);
    if (severity == VERBENA_FATAL) {
        node->failure = topic;
        REQUIRE(world.on_failure, "rank %u ends the job: %s: %s", node->index, topic, facts[0]);
        world.on_failure(node, facts);
    }
}

static void attend(void *context, struct verbena_engine *engine)
{
    (void) engine;
    if (world.on_attend) {
        world.on_attend(context);
    }
}

static unsigned query_cpcs(void *context, const mca_cpc_port_t *port,
                           struct verbena_cpc cpcs[VERBENA_MAX_CPCS])
{
    struct node *node = context;
    unsigned index = (unsigned) (port->hca - node->ports);
    unsigned count = 0;
    if (world.site.prefers_broken_cpc) {
        cpcs[count++] = (struct verbena_cpc){"broken", cpc_create(node, index, port, true)};
    }
    cpcs[count++] = (struct verbena_cpc){"model", cpc_create(node, index, port, false)};
    return count;
}

static bool refresh_port(void *context, struct hca_port *port)
{
    const struct node *node = context;
    return node->host->links[port - node->ports] != LINK_DOWN;
}

static struct ibv_xrcd *open_xrcd(void *context, struct hca_device *device, char *cause,
                                  size_t size)
{
    (void) context, (void) cause, (void) size;
    return verbs_open_xrcd(model_device_of(device->context));
}

static void wake(void *context)
{
    node_wake(context, VERBENA_EVENT_WAKE);
}

void node_wake(struct node *node, unsigned events)
{
    node->events |= events;
    world_schedule(&node->service, draw_scale(MICROSECOND, 200 * MICROSECOND));
}

void node_poll_soon(struct node *node)
{
    node->poll_gap = draw_scale(MICROSECOND, 50 * MICROSECOND);
    if (node->away_until <= world.now || !node->poll.armed) {
        world_schedule(&node->poll, node->poll_gap);
    }
}

static void serve(struct kit_timer *timer)
{
    struct node *node = kit_container_of(timer, struct node, service);
    if (world.now < node->stopped_until) {
        world_schedule(timer, node->stopped_until - world.now);
        return;
    }
    unsigned events = node->events;
    node->events = 0;
    uint64_t until = verbena_serve(node->engine, events);
    audit(node);
    if (until != KIT_NEVER) {
        world_schedule(timer, until > world.now ? until - world.now : MICROSECOND);
    }
    if (audit_application_is_wanted(node)) {
        node_poll_soon(node);
    }
}

static void poll_engine(struct kit_timer *timer)
{
    struct node *node = kit_container_of(timer, struct node, poll);
    uint64_t back_at = MAX(node->away_until, node->stopped_until);
    if (world.now < back_at) {
        world_schedule(timer, back_at - world.now);
        return;
    }
    int events = node->leaving ? 0 : verbena_progress(node->engine);
    audit(node);
    node->poll_gap = events > 0 ? MICROSECOND : MIN(4 * node->poll_gap, LONGEST_POLL_GAP);
    if (events > 0 || node->poll_gap < LONGEST_POLL_GAP || node->leaving ||
        audit_has_backlog(node)) {
        world_schedule(timer, node->poll_gap);
    }
    if (world.on_poll) {
        world.on_poll(node);
    }
}

static void describe_port(struct node *node, unsigned index)
{
    const struct site *site = &world.site;
    struct hca_port *port = &node->ports[index];
    *port = (struct hca_port){
        .device = &node->devices[site->device_for_each_port ? index : 0]->hca,
        .number = (uint8_t) (site->device_for_each_port ? 1 : index + 1),
        .link = site->iwarp ? HCA_LINK_IWARP : HCA_LINK_IB,
        .mtu = IBV_MTU_1024,
        .bandwidth_mbps = site->speeds[index],
        .max_msg_sz = site->max_msg_size,
        .subnet_prefix = site->isolated_rails ? index : 0,
    };
    snprintf(port->name, sizeof(port->name), "%s:%u", port->device->name, port->number);
}

static void create_engine(struct node *node, unsigned index, struct host *host)
{
    static const bool several_threads = true;
    const struct site *site = &world.site;
    *node = (struct node){.index = index, .host = host};
    kit_timer_init(&node->service, serve);
    kit_timer_init(&node->poll, poll_engine);
    for (unsigned i = 0; i < (site->device_for_each_port ? site->ports : 1); i++) {
        node->devices[i] = verbs_open_device(node, i);
    }
    struct verbena_config config = site->config;
    config.name = (struct verbena_name){1, index};
    config.host_name = host->name;
    config.token = kit_mix_u64(world.seed ^ kit_mix_u64(index));
    config.several_threads = &several_threads;
    config.verbosity = world.verbose ? 20 : 0;
    node->engine =
        verbena_create(&config, &(struct verbena_host){node, now, log_line, diag, attend,
                                                       query_cpcs, refresh_port, open_xrcd, wake});
    for (unsigned i = 0; i < site->ports; i++) {
        char cause[CAUSE_MAX];
        describe_port(node, i);
        REQUIRE(verbena_add_port(node->engine, &node->ports[i], 0, cause, sizeof(cause)),
                "a port %s", cause);
    }
}

void node_start(struct node *node, unsigned index, struct host *host)
{
    create_engine(node, index, host);
    REQUIRE(verbena_start(node->engine) == 0, "an engine does not start");
    verbena_activate(node->engine);
    const void *modex = verbena_modex(node->engine, &node->modex_size);
    REQUIRE(node->modex_size <= sizeof(node->modex), "the modex data is too long");
    memcpy(node->modex, modex, node->modex_size);
}

void node_stop(struct node *node)
{
    verbena_destroy(node->engine);
    node->engine = NULL;
    kit_timers_cancel(&world.timers, &node->service);
    kit_timers_cancel(&world.timers, &node->poll);
    for (unsigned i = 0; i < MOST_PORTS && node->devices[i]; i++) {
        verbs_close_device(node->devices[i]);
    }
}

struct verbena_needs node_needs(void)
{
    struct host host = {.name = "trial"};
    struct node node;
    create_engine(&node, 0, &host);
    struct verbena_needs needs = verbena_least_pinned(node.engine);
    node_stop(&node);
    return needs;
}

struct verbena_peer *node_peer(struct node *node, const struct node *other)
{
    struct verbena_peer *peer = verbena_peer(node->engine, (struct verbena_name){1, other->index});
    if (!verbena_peer_has_modex(peer)) {
        verbena_peer_set_modex(peer, other->modex, other->modex_size);
    }
    return peer;
}

void node_set_link(struct node *node, unsigned port, bool up)
{
    verbs_raise_event(
        model_device_of(node->ports[port].device->context),
        (struct ibv_async_event){.element.port_num = node->ports[port].number,
                                 .event_type = up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
}
