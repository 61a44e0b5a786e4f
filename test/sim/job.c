#include "test/sim/job.h"

#include <sys/param.h>

#include "test/sim/audit.h"
#include "test/sim/cpc.h"
#include "test/sim/node.h"
#include "test/sim/receives.h"
#include "test/sim/verbs.h"

/* Between spells of faults, so that two never count as one outage. */
#define CALM (20 * SECOND)

#define CHECK_INTERVAL (25 * MILLISECOND)

/* From 5 ms, doubling: ten in the first seconds of trouble, on each lane of each rail. */
#define MOST_CONNECTS_A_SECOND 30

struct job job;
static struct job_summary summary;

static void count_connect(struct node *node, unsigned peer)
{
    struct pair *pair = &job.pairs[node->index][peer];
    if (world.now - pair->connects_since > SECOND) {
        pair->connects_since = world.now;
        pair->connects = 0;
    }
    unsigned slots = world.site.config.layout.count * world.site.ports * world.site.ports;
    REQUIRE(++pair->connects <= MOST_CONNECTS_A_SECOND * slots || world.has_taken_turns,
            "rank %u connects to rank %u again and again", node->index, peer);
}

static void judge_failure(struct node *node, const char *const facts[])
{
    uint64_t timeout = (uint64_t) world.site.config.recovery_timeout * SECOND;
    for (unsigned i = 0; i < job.node_count; i++) {
        audit_describe(node, i);
    }
    REQUIRE(job.lost_host && strcmp(node->failure, "unreachable") == 0,
            "rank %u ends the job: %s: %s; %s", node->index, node->failure, facts[0],
            facts[1] ? facts[1] : "");
    REQUIRE(world.now - job.lost_at >= timeout, "rank %u gives up before the timeout", node->index);
    REQUIRE(node->host == job.lost_host || strstr(facts[1], job.lost_host->name),
            "rank %u blames %s", node->index, facts[1]);
    job.ended = true;
}

void job_add_counters(struct verbena_counters *total, const struct verbena_counters *more)
{
    total->sent += more->sent;
    total->coalesced += more->coalesced;
    total->ring += more->ring;
    total->puts += more->puts;
    total->gets += more->gets;
    total->atomics += more->atomics;
    total->reconnects += more->reconnects;
    total->closed += more->closed;
}

static void stop(struct node *node)
{
    /* A request to a rank that has just left breaks the XRC QP that it shared with its neighbours.
     */
    bool leaving_breaks_qps = job.unfenced && world.site.config.layout.xrc;
    struct verbena_port_report port;
    for (unsigned i = 0; verbena_report_port(node->engine, i, &port); i++) {
        job_add_counters(&summary.counters, &port.counters);
        REQUIRE(job.faults_end_at || leaving_breaks_qps || port.counters.reconnects == 0,
                "rank %u counts a reconnect, and nothing went wrong", node->index);
    }
    node_stop(node);
}

static void meet_strangers(struct node *node)
{
    for (struct verbena_peer *peer = NULL; (peer = verbena_next_stranger(node->engine, peer));) {
        node_peer(node, &job.nodes[verbena_peer_name(peer).vpid]);
    }
}

/* As the host does without a fence. What it has sent may not have arrived yet. */
static void leave_when_done(struct node *node)
{
    if (job.duties[node->index] > 0) {
        return;
    }
    if (!node->leaving) {
        meet_strangers(node);
    }
    node->leaving = true;
    bool settled = verbena_settle(node->engine, true);
    if (!node->said_goodbye_at && settled) {
        world_log("rank %u says goodbye", node->index);
        node->said_goodbye_at = world.now;
        meet_strangers(node);
        verbena_say_goodbye(node->engine, true);
    } else if (node->said_goodbye_at && settled) {
        world_log("rank %u leaves", node->index);
        stop(node);
        return;
    }
    world_schedule(&node->poll, node->poll_gap);
}

static bool is_busy(void)
{
    for (unsigned i = 0; i < job.node_count; i++) {
        if (job.duties[i] > 0 || (job.unfenced && job.nodes[i].engine)) {
            return true;
        }
    }
    return false;
}

static uint64_t plan(void)
{
    uint64_t at = world.now;
    unsigned spells = job.calm ? 0 : (unsigned) draw(1, 3);
    world.site.config.device_atomics = spells == 0 && !job.unfenced && chance(50);
    world.site.lost_closes = spells > 0 && chance(30) ? 50 : 0;
    for (unsigned i = 0; i < job.node_count; i++) {
        node_start(&job.nodes[i], i, &job.hosts[i % job.host_count]);
        traffic_install(&job.nodes[i]);
        if (job.posts_receives) {
            receives_install(&job.nodes[i]);
        }
    }
    for (unsigned i = 0; i < MAX(spells, 1); i++) {
        uint64_t strike_at = at + draw_scale(0, 3 * SECOND);
        uint64_t end = spells ? faults_plan(strike_at, i + 1 == spells) : strike_at;
        job.faults_end_at = spells ? end : 0;
        traffic_plan(at, strike_at - at + MILLISECOND);
        traffic_plan(strike_at - MIN(strike_at - at, MILLISECOND), end - strike_at + MILLISECOND);
        at = end + CALM;
    }
    return at;
}

static void begin(uint64_t seed, bool verbose)
{
    world_reset(seed, verbose);
    memset(&job, 0, sizeof(job));
    summary = (struct job_summary){0};
    site_draw();
    for (unsigned from = 0; from < job.node_count; from++) {
        for (unsigned to = 0; to < job.node_count; to++) {
            for (unsigned queue = 0; queue < VERBENA_MAX_LANES + 2; queue++) {
                kit_list_init(&job.pairs[from][to].expected[queue]);
            }
        }
    }
    world.on_attend = meet_strangers;
    world.on_connect = count_connect;
    world.on_failure = judge_failure;
    world.on_poll = job.unfenced ? leave_when_done : NULL;
}

static struct job_summary run(void)
{
    uint64_t started_at = world.now;
    uint64_t deadline = plan() + 600 * SECOND;
    for (unsigned i = 0; i < job.node_count; i++) {
        node_poll_soon(&job.nodes[i]);
    }
    while (is_busy() && !job.ended) {
        world_run_for(CHECK_INTERVAL);
        traffic_check_progress();
        receives_check_progress();
        REQUIRE(world.now < deadline, "the job never ends");
    }
    if (!job.ended && !job.unfenced) {
        world_run_for(MAX(job.faults_end_at, world.now) - world.now + 45 * SECOND);
    }
    for (struct node *node = job.nodes; node < job.nodes + job.node_count && !job.unfenced;
         node++) {
        if (!job.lost_host) {
            audit_at_rest(node, job.faults_end_at);
        }
    }
    /* After the fence, what the ranks think of each other's leaving is never shown. */
    for (struct node *node = job.nodes; node < job.nodes + job.node_count && !job.unfenced;
         node++) {
        stop(node);
    }
    traffic_clear();
    receives_clear();
    faults_clear();
    cpc_reset();
    verbs_reset();
    summary.digest = world.digest;
    summary.steps = world.steps;
    summary.duration = world.now - started_at;
    return summary;
}

struct job_summary job_run(uint64_t seed, bool verbose)
{
    begin(seed, verbose);
    return run();
}

struct job_summary job_run_with_receives(uint64_t seed, bool verbose)
{
    begin(seed, verbose);
    job.posts_receives = true;
    world.site.last_arming_wins = chance(50);
    world_log("last_arming_wins=%d", world.site.last_arming_wins);
    return run();
}
