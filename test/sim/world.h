/*
 * The simulator: real engines in one process, on a virtual clock, over model verbs and a model
 * connection manager. Every choice comes from one seed, so a run replays exactly.
 */
#ifndef TEST_SIM_WORLD_H
#define TEST_SIM_WORLD_H

#include "opal/mca/common/kit/random.h"
#include "opal/mca/common/kit/timers.h"
#include "opal/mca/common/verbena/engine/base/context.h"
#include "test/sim/driver.h"

#define MICROSECOND UINT64_C(1000)
#define MOST_PORTS  2

enum link_state {
    LINK_UP,
    LINK_DOWN, /* its host is told */
    LINK_DROP, /* loses everything, in silence */
    LINK_MUTE, /* receives, and loses what it sends */
};

struct host {
    char name[16];
    enum link_state links[MOST_PORTS];
    unsigned reads_served[MOST_PORTS]; /* the responder resources of each device's QPs */
};

/* What a seed draws, and all hosts share. */
struct site {
    unsigned ports;
    bool device_for_each_port;
    bool isolated_rails;
    bool iwarp;
    uint64_t latency;
    uint64_t retry_time; /* after which a device gives up; KIT_NEVER for never */
    struct ibv_device_attr device;
    uint32_t max_inline;
    uint32_t max_msg_size;
    bool resizes_cqs;
    bool purges_cqs; /* of a destroyed QP's completions */
    bool memlock_binds;
    uint64_t cpc_latency;
    bool fails_fast;        /* a handshake with a port that is down */
    unsigned lost_closes;   /* in a hundred */
    bool arms_only_for_all; /* and not for solicited completions */
    bool last_arming_wins;  /* even for solicited completions only, after one for all */
    uint32_t speeds[MOST_PORTS];
    uint64_t resolve_time;   /* before a handshake's first packet */
    bool prefers_broken_cpc; /* that connects nothing, to one that works */
    uint32_t longest_send;   /* a longer one is refused; 0 for no limit */
    struct driver driver;
    struct verbena_config config;
};

/* A rank. */
struct node {
    unsigned index;
    struct host *host;
    struct verbena_engine *engine; /* NULL once it has left */
    struct model_device *devices[MOST_PORTS];
    struct hca_port ports[MOST_PORTS];

    uint8_t modex[256];
    size_t modex_size;

    struct kit_timer service;
    unsigned events;
    struct kit_timer poll;
    uint64_t poll_gap;
    uint64_t away_until;    /* its application computes */
    uint64_t stopped_until; /* and its service thread is stopped too */
    bool silent;            /* its connection manager sends nothing */

    bool leaving;
    uint64_t said_goodbye_at;

    size_t locked, most_locked;
    size_t bytes_written[MOST_PORTS];
    unsigned order_queries;
    unsigned doomed_verb; /* counts down to a verb that fails */
    const char *failure;  /* the topic with which it ended the job */
};

struct world {
    uint64_t seed;
    struct kit_prng prng;
    uint64_t now;
    struct kit_timers timers;
    uint64_t steps;
    uint64_t digest; /* of all that has happened */
    bool verbose;
    bool has_taken_turns; /* some rank has had to close a connection, or to refuse one, for room */
    bool skips_audits;    /* which take time in proportion to the peers */
    struct site site;

    /* For the one who runs it. */
    void (*on_poll)(struct node *node);
    void (*on_attend)(struct node *node);
    void (*on_connect)(struct node *node, unsigned peer);
    void (*on_failure)(struct node *node, const char *const facts[]);
};

extern struct world world;

void world_reset(uint64_t seed, bool verbose);

/* Runs the next event. False if there is none. */
bool world_step(void);
void world_run_for(uint64_t duration);

/* Arms a timer, unless it is due sooner already. */
void world_schedule(struct kit_timer *timer, uint64_t delay);

/* From `least` to `most`, both included. The second form favours small numbers. */
uint64_t draw(uint64_t least, uint64_t most);
uint64_t draw_scale(uint64_t least, uint64_t most);
bool chance(unsigned percent);

/* Whether a packet gets from one port to another now. */
bool world_carries(const struct host *from, unsigned from_port, const struct host *to,
                   unsigned to_port);

void world_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Names the seed, and ends the process. */
_Noreturn void world_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void) 0 : world_fail(__VA_ARGS__))

/* Zeroed, and never NULL. */
void *allocate(size_t size);
void *allocate_pages(size_t size);

#endif
