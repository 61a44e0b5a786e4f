#include "test/sim/flow.h"

#include <sys/param.h>

#include "test/sim/audit.h"

struct pair *pair_of(const struct node *from, const struct node *to)
{
    return &job.pairs[from->index][to->index];
}

void flow_begins(struct flow *flow, unsigned count)
{
    flow->moved_at = flow->outstanding ? flow->moved_at : world.now;
    flow->outstanding += count;
}

void flow_moves(struct flow *flow, unsigned count)
{
    flow->moved_at = world.now;
    flow->outstanding -= count;
}

/* For how long a healthy pair may make no progress. */
static uint64_t patience_for(const struct node *from, const struct node *to, enum flow_kind kind)
{
    /* Who gets the next turn is left to chance. */
    if (world.has_taken_turns) {
        return 30 * SECOND + job.node_count * world.site.config.layout.count * SECOND;
    }
    /* Connections that died holding the whole reserve are given up after a second. */
    if (job.faults_end_at && (audit_reserve_is_empty(from) || audit_reserve_is_empty(to))) {
        return 2500 * MILLISECOND;
    }
    /* An absent target takes 10 ms to answer each operation of those that a flush completes. */
    return (kind == FLOW_MESSAGES ? 50 : 250) * MILLISECOND;
}

void flow_check(const struct node *from, const struct node *to, enum flow_kind kind)
{
    struct pair *pair = pair_of(from, to);
    struct flow *flow = &pair->flows[kind];
    /* A message waits for its receiver's application, and a completion for its origin's. A posted
     * receive waits for neither. */
    uint64_t back_at = kind == FLOW_POSTED ? 0 : (kind == FLOW_MESSAGES ? to : from)->away_until;
    uint64_t since = MAX(MAX(flow->moved_at, back_at), pair->excused_until);
    /* Requests and answers in both directions share the connection, and may be ahead in the queue.
     */
    for (int back = 0; back < 2; back++) {
        const struct flow *other = &(back ? pair_of(to, from) : pair)->flows[FLOW_ONE_SIDED];
        if (other != flow && other->outstanding > 0) {
            since = MAX(since,
                        MAX(other->moved_at, (back ? to : from)->away_until) + 250 * MILLISECOND);
        } else if (other != flow) {
            since = MAX(since, other->moved_at);
        }
    }
    if (flow->outstanding == 0 || world.now <= since + patience_for(from, to, kind)) {
        return;
    }
    /* A connection that died unheard in an earlier fault is found out only when it is used. */
    if ((pair->excused_until || world.site.lost_closes) &&
        (audit_has_dead_conn(from, to) || audit_has_dead_conn(to, from))) {
        pair->excused_until = world.now + RECOVERY;
        return;
    }
    static const char *const names[] = {"messages", "one-sided operations", "awaited messages"};
    audit_describe(from, to->index);
    audit_describe(to, from->index);
    world_fail("%s from rank %u to rank %u have waited for %.3f s, with nothing wrong between them",
               names[kind], from->index, to->index, (double) (world.now - since) / SECOND);
}
