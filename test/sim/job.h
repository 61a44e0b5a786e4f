/* One seed's job: its ranks, what they do, and what befalls them. */
#ifndef TEST_SIM_JOB_H
#define TEST_SIM_JOB_H

#include "test/sim/world.h"

#define MOST_NODES 48

/* A stalled QP is given up after 10 s, and the attempt that follows may have to be repeated. */
#define RECOVERY (13 * SECOND)

/* What needs the receiver's application, and what must not. */
enum flow_kind {
    FLOW_MESSAGES,
    FLOW_ONE_SIDED,
    FLOW_POSTED, /* messages whose receives have been posted */
    FLOW_KINDS,
};

struct flow {
    unsigned outstanding;
    uint64_t moved_at; /* or was last excused */
};

struct pair {
    struct flow flows[FLOW_KINDS];
    uint64_t excused_until; /* by a fault at either end, and the time that recovery may take */
    struct kit_list
        expected[VERBENA_MAX_LANES + 2]; /* messages by lane, then requests and replies */
    unsigned connects;                   /* in the present second */
    uint64_t connects_since;
};

struct job {
    unsigned node_count, host_count;
    struct node nodes[MOST_NODES];
    struct host hosts[MOST_NODES];
    struct pair pairs[MOST_NODES][MOST_NODES];

    bool calm;           /* it has no faults */
    bool unfenced;       /* each rank leaves as soon as it has done its part */
    bool posts_receives; /* its messages go the way of receives.h */

    unsigned acts_left;
    unsigned duties[MOST_NODES]; /* what each has yet to start, receive, or see completed */
    uint64_t faults_end_at;
    const struct host *lost_host; /* for good */
    uint64_t lost_at;
    bool ended; /* by a rank that has given the lost host up */
};

extern struct job job;

/* site.c: draws the hardware, the limits and the parameters. */
void site_draw(void);

/* traffic.c */
void traffic_install(struct node *node);
void traffic_plan(uint64_t from, uint64_t duration);
void traffic_check_progress(void);
void traffic_clear(void);

/* faults.c: plans faults that all end within the time. Returns when they do. */
uint64_t faults_plan(uint64_t from, bool last);
void faults_clear(void);

/* job.c */
struct job_summary {
    uint64_t digest, steps, duration;
    struct verbena_counters counters; /* summed */
};

void job_add_counters(struct verbena_counters *total, const struct verbena_counters *more);

/* Each ends the process if anything is amiss. */
struct job_summary job_run(uint64_t seed, bool verbose);
struct job_summary job_run_with_receives(uint64_t seed, bool verbose);

#endif
