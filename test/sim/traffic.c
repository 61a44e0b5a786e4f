/* What the applications do, and the checks that each thing happens once, intact and in good time.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "test/sim/audit.h"
#include "test/sim/flow.h"
#include "test/sim/node.h"
#include "test/sim/pattern.h"
#include "test/sim/receives.h"

enum {
    TAG_REQUEST = VERBENA_TAG_SERVICE,
    TAG_REPLY,
    TAG_DATA = VERBENA_TAG_APPLICATION,
    REQUESTS = VERBENA_MAX_LANES,
    REPLIES,
    MOST_BYTES = 1 << 20, /* of one act */
};

enum act_kind {
    ACT_MESSAGES,
    ACT_REQUESTS,
    ACT_PUTS,
    ACT_GETS,
    ACT_ADDS,
    ACT_SWAPS,
    ACT_COMPUTE,
};

/* One rank does one kind of thing to another, many times without a pause. */
struct act {
    struct kit_timer timer;
    struct kit_list node;
    enum act_kind kind;
    struct node *from, *to;
    unsigned count;
    size_t size;
    uint64_t key;

    uint8_t *local, *remote;
    struct verbena_memory *local_memory, *remote_memory;
    struct step *steps;
    unsigned unfinished;
    uint64_t performed; /* atomics, at the last look */
};

/* An operation that will be completed; `count` of them at once, if it is a flush. */
struct step {
    struct verbena_completion completion;
    struct act *act;
    unsigned first, count;
};

/* A message that is due. */
struct letter {
    struct kit_list node;
    size_t size;
    uint64_t key;
};

static struct kit_list acts = KIT_LIST_INITIALIZER(acts);

/* Messages */

static void expect(struct kit_list *queue, size_t size, uint64_t key)
{
    struct letter *letter = allocate(sizeof(*letter));
    *letter = (struct letter){.size = size, .key = key};
    kit_list_push_back(queue, &letter->node);
}

static uint64_t take_letter(struct kit_list *queue, const struct node *to, const void *data,
                            size_t size)
{
    struct letter *letter = kit_list_pop(queue, struct letter, node);
    REQUIRE(letter, "rank %u gets a message that was not sent, or gets it twice", to->index);
    REQUIRE(letter->size == size && holds(data, size, letter->key), "rank %u gets a wrong message",
            to->index);
    uint64_t key = letter->key;
    free(letter);
    return key;
}

static bool take_message(struct verbena_peer *peer, uint8_t tag, const void *data, size_t size,
                         void *context)
{
    struct node *node = context;
    struct node *other = &job.nodes[verbena_peer_name(peer).vpid];
    if (tag == TAG_DATA) {
        struct pair *pair = pair_of(other, node);
        take_letter(&pair->expected[layout_lane(&world.site.config.layout, size)], node, data,
                    size);
        flow_moves(&pair->flows[FLOW_MESSAGES], 1);
        job.duties[node->index]--;
    } else if (tag == TAG_REQUEST) {
        struct pair *pair = pair_of(other, node);
        expect(&pair->expected[REPLIES], size,
               take_letter(&pair->expected[REQUESTS], node, data, size));
        flow_moves(&pair->flows[FLOW_ONE_SIDED], 0);
        REQUIRE(verbena_reply(peer, TAG_REPLY, data, size), "a reply is refused");
        job.duties[node->index]--;
    } else {
        struct pair *pair = pair_of(node, other);
        take_letter(&pair->expected[REPLIES], node, data, size);
        flow_moves(&pair->flows[FLOW_ONE_SIDED], 1);
        job.duties[node->index]--;
    }
    node_poll_soon(node);
    return true;
}

void traffic_install(struct node *node)
{
    verbena_set_handler(node->engine, TAG_REQUEST, take_message, node);
    verbena_set_handler(node->engine, TAG_REPLY, take_message, node);
    verbena_set_handler(node->engine, TAG_DATA, take_message, node);
}

static void pack_letter(void *to, void *context)
{
    const struct letter *letter = context;
    fill(to, letter->size, letter->key);
}

static void message_left(struct verbena_completion *completion)
{
    const struct step *step = kit_container_of(completion, struct step, completion);
    job.duties[step->act->from->index]--;
}

static void send_message(struct act *act, struct verbena_peer *peer, struct step *step, size_t size,
                         uint64_t key)
{
    size_t header = (size_t) draw(0, MIN(size, 20));
    fill(act->local, size, key);
    if (chance(80) ? verbena_try_send(peer, TAG_DATA, act->local, header, act->local + header,
                                      size - header)
                   : chance(50) && verbena_try_pack(peer, TAG_DATA, size, pack_letter,
                                                    &(struct letter){.size = size, .key = key})) {
        return;
    }
    void *data;
    struct verbena_message *message = verbena_reserve(act->from->engine, peer, size, &data);
    memcpy(data, act->local, size);
    *step = (struct step){.completion.done = message_left, .act = act};
    job.duties[act->from->index] +=
        !verbena_commit(peer, message, TAG_DATA, size, &step->completion);
}

static void send_messages(struct act *act, struct verbena_peer *peer)
{
    struct pair *pair = pair_of(act->from, act->to);
    bool requests = act->kind == ACT_REQUESTS;
    size_t longest = MIN(act->size, requests ? verbena_longest_request(act->from->engine)
                                             : verbena_longest_message(act->from->engine));
    bool varies = chance(50);
    act->local = allocate(longest);
    flow_begins(&pair->flows[requests ? FLOW_ONE_SIDED : FLOW_MESSAGES], act->count);
    job.duties[act->to->index] += act->count;
    job.duties[act->from->index] += requests ? act->count : 0;
    for (unsigned i = 0; i < act->count; i++) {
        size_t size = varies ? draw_scale(0, longest) : longest;
        uint64_t key = kit_mix_u64(act->key + i);
        expect(&pair->expected[requests ? REQUESTS : layout_lane(&world.site.config.layout, size)],
               size, key);
        if (requests) {
            fill(act->local, size, key);
            REQUIRE(verbena_request(peer, TAG_REQUEST, act->local, size), "a request is refused");
        } else {
            send_message(act, peer, &act->steps[i], size, key);
        }
    }
}

/* One-sided operations */

static void finish_accesses(struct act *act)
{
    if (act->kind >= ACT_ADDS) {
        uint64_t sum = 0;
        for (unsigned i = 0; i < act->count; i++) {
            sum += ((uint64_t *) act->local)[i];
        }
        REQUIRE(*(uint64_t *) act->remote == act->count &&
                    sum == (uint64_t) act->count * (act->count - 1) / 2,
                "rank %u's atomics did not each take effect once", act->from->index);
    }
    if (act->local_memory) {
        verbena_deregister(act->from->engine, act->local_memory);
    }
    verbena_deregister(act->to->engine, act->remote_memory);
    job.duties[act->from->index]--;
    job.duties[act->to->index]--;
    node_poll_soon(act->to);
}

static void access_done(struct verbena_completion *completion)
{
    const struct step *step = kit_container_of(completion, struct step, completion);
    struct act *act = step->act;
    for (unsigned i = step->first; i < step->first + step->count && act->kind < ACT_ADDS; i++) {
        const uint8_t *result = (act->kind == ACT_PUTS ? act->remote : act->local) + i * act->size;
        REQUIRE(holds(result, act->size, act->key + i),
                "rank %u's transfer is complete, and its data is wrong", act->from->index);
    }
    flow_moves(&pair_of(act->from, act->to)->flows[FLOW_ONE_SIDED], step->count);
    act->unfinished -= step->count;
    if (act->unfinished == 0) {
        finish_accesses(act);
    }
}

static bool start_access(const struct act *act, struct verbena_peer *peer, unsigned index,
                         struct verbena_completion *completion)
{
    struct verbena_access access = {
        .local = act->local + index * act->size,
        .memory = act->local_memory,
        .remote = (uintptr_t) act->remote + (act->kind < ACT_ADDS ? index * act->size : 0),
        .key = act->remote_memory,
        .completion = completion,
    };
    switch (act->kind) {
    case ACT_PUTS:
        fill(access.local, act->size, act->key + index);
        return verbena_put(peer, &access, act->size);
    case ACT_GETS:
        fill(act->remote + index * act->size, act->size, act->key + index);
        return verbena_get(peer, &access, act->size);
    case ACT_ADDS:
        return verbena_fetch_add(peer, &access, 1);
    default:
        return verbena_compare_swap(peer, &access, index, index + 1) && verbena_fence(peer);
    }
}

static void access_memory(struct act *act, struct verbena_peer *peer)
{
    act->size = act->kind < ACT_ADDS ? act->size : sizeof(uint64_t);
    size_t size = act->count * act->size + 1;
    act->local = allocate_pages(size);
    act->remote = allocate_pages(size);
    if (verbena_register(act->to->engine, act->remote, size,
                         VERBENA_REMOTE_READ | VERBENA_REMOTE_WRITE | VERBENA_REMOTE_ATOMIC,
                         &act->remote_memory) != 0) {
        return;
    }
    if (chance(60)) {
        verbena_register(act->from->engine, act->local, size, VERBENA_LOCAL_WRITE,
                         &act->local_memory);
    }
    job.duties[act->from->index]++;
    job.duties[act->to->index]++;
    act->unfinished = act->count;
    flow_begins(&pair_of(act->from, act->to)->flows[FLOW_ONE_SIDED], act->count);
    unsigned between_flushes = chance(70) ? 0 : (unsigned) draw(1, 8);
    for (unsigned i = 0, first = 0; i < act->count; i++) {
        struct step *step = &act->steps[i];
        *step = (struct step){
            .completion.done = access_done, .act = act, .first = first, .count = i + 1 - first};
        REQUIRE(start_access(act, peer, i, between_flushes ? NULL : &step->completion),
                "an operation is refused");
        if (step->count >= between_flushes || i + 1 == act->count) {
            REQUIRE(!between_flushes || verbena_flush(peer, &step->completion),
                    "a flush is refused");
            first = i + 1;
        }
    }
}

/* Plans */

static void perform(struct kit_timer *timer)
{
    struct act *act = kit_container_of(timer, struct act, timer);
    struct node *node = act->from;
    uint64_t back_at = MAX(node->away_until, node->stopped_until);
    if (world.now < back_at) {
        world_schedule(timer, back_at - world.now);
        return;
    }
    world_log("rank %u to rank %u: act %d, %u of %zu", node->index, act->to->index, act->kind,
              act->count, act->size);
    act->steps = allocate(act->count * sizeof(*act->steps));
    if (act->kind == ACT_COMPUTE) {
        node->away_until = world.now + act->size;
    } else {
        (act->kind <= ACT_REQUESTS ? send_messages : access_memory)(act, node_peer(node, act->to));
    }
    job.acts_left--;
    job.duties[node->index]--;
    job.duties[act->to->index]--;
    audit(node);
    node_poll_soon(node);
    node_poll_soon(act->to);
}

static void plan_act(struct act pattern, uint64_t at)
{
    struct act *act = allocate(sizeof(*act));
    *act = pattern;
    act->key = draw(0, UINT64_MAX - 1);
    kit_list_push_back(&acts, &act->node);
    kit_timer_init(&act->timer, perform);
    world_schedule(&act->timer, at - world.now);
    job.acts_left++;
    job.duties[act->from->index]++;
    job.duties[act->to->index]++;
}

static struct node *any_node(void)
{
    return &job.nodes[draw_scale(0, job.node_count - 1)];
}

/* To one rank, from one to all, from all to one, or around a ring. */
static void plan_round(uint64_t at)
{
    static const enum act_kind kinds[] = {ACT_MESSAGES, ACT_MESSAGES, ACT_MESSAGES, ACT_MESSAGES,
                                          ACT_REQUESTS, ACT_PUTS,     ACT_PUTS,     ACT_GETS,
                                          ACT_ADDS,     ACT_SWAPS,    ACT_COMPUTE};
    struct act act = {.kind = kinds[draw(0, sizeof(kinds) / sizeof(*kinds) - 1)],
                      .from = any_node(),
                      .to = any_node()};
    if (act.kind == ACT_COMPUTE) {
        act.size = draw_scale(MILLISECOND, 15 * SECOND);
        plan_act(act, at);
        return;
    }
    unsigned shape = chance(60) ? 0 : (unsigned) draw(1, 3);
    unsigned pairs = shape ? job.node_count : 1;
    act.size = draw_scale(0, act.kind <= ACT_REQUESTS ? 16384 : 200000);
    act.count = (unsigned) draw_scale(1, MAX(MIN(MOST_BYTES / (act.size + 256), 3000) / pairs, 1));
    for (unsigned i = 0; i < pairs; i++) {
        act.to = shape == 1 || shape == 3 ? &job.nodes[(i + 1) % job.node_count] : act.to;
        act.from = shape >= 2 ? &job.nodes[i] : act.from;
        if (act.kind == ACT_MESSAGES && job.posts_receives) {
            receives_plan(act.from, act.to, act.count, act.size, at);
        } else {
            plan_act(act, at);
        }
    }
}

void traffic_plan(uint64_t from, uint64_t duration)
{
    uint64_t at = from;
    for (uint64_t rounds = draw(4, 24); rounds > 0; rounds--) {
        at = chance(40) ? at + draw_scale(0, 10 * MILLISECOND) : from + draw(0, duration);
        plan_round(at);
    }
}

void traffic_check_progress(void)
{
    /* The answers to atomics may be behind thousands of the target's own requests. */
    kit_list_each (act, &acts, struct act, node) {
        if (act->kind >= ACT_ADDS && act->unfinished &&
            act->performed != *(uint64_t *) act->remote) {
            act->performed = *(uint64_t *) act->remote;
            flow_moves(&pair_of(act->from, act->to)->flows[FLOW_ONE_SIDED], 0);
        }
    }
    kit_list_each (act, &acts, struct act, node) {
        if (act->steps && act->kind != ACT_COMPUTE) {
            flow_check(act->from, act->to,
                       act->kind == ACT_MESSAGES ? FLOW_MESSAGES : FLOW_ONE_SIDED);
        }
    }
}

void traffic_clear(void)
{
    for (struct act *act; (act = kit_list_pop(&acts, struct act, node));) {
        struct pair *pair = pair_of(act->from, act->to);
        for (unsigned queue = 0; queue <= REPLIES; queue++) {
            for (struct letter *letter;
                 (letter = kit_list_pop(&pair->expected[queue], struct letter, node));) {
                REQUIRE(job.ended, "a message from rank %u to rank %u never arrives",
                        act->from->index, act->to->index);
                free(letter);
            }
        }
        free(act->local);
        free(act->remote);
        free(act->steps);
        free(act);
    }
}
