/* Requests that are sent again until they are answered, a limited number at a time.
 *
 * An exchange waits in its lane's queue, takes a slot, is sent up to `tries` times, and ends when
 * its owner calls exchange_end or when `expire` is called. Every try has its own transaction ID,
 * because the kernel refuses one that is still in use; a reply to any try counts.
 */
#ifndef ACM_EXCHANGE_H
#define ACM_EXCHANGE_H

#include "opal/mca/common/kit/hash.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/kit/timers.h"

/* What the lanes of one resolver share. Times are in microseconds. */
struct schedule {
    uint64_t now;
    struct kit_timers timers;
    uint32_t last_id;
};

struct exchange;

struct lane_rules {
    unsigned depth;
    unsigned tries;
    uint64_t try_time;
    /* 0 where one server answers everything: a slot is kept to the end, and when the server has
     * been silent for all the tries the queue expires too. Otherwise the time after which an
     * unanswered exchange gives up its slot, so that absent peers hold up nobody else. */
    uint64_t slot_time;

    void (*send)(struct exchange *exchange, uint32_t tid);
    void (*expire)(struct exchange *exchange); /* the exchange has ended, and may be freed */
};

struct lane {
    struct lane_rules rules;
    struct schedule *schedule;
    struct kit_list queued;
    struct kit_list sent;
    struct kit_hash by_id;
    unsigned slots_taken;
    uint64_t last_reply;
};

struct exchange {
    struct lane *lane; /* NULL unless under way */
    struct kit_list link;
    struct kit_timer timer;
    uint64_t try_ends;
    uint32_t id;
    unsigned tries_made;
    bool has_slot;
};

void lane_init(struct lane *lane, struct schedule *schedule, const struct lane_rules *rules);

/* Expires every exchange, sending nothing more, and frees the lane's memory. */
void lane_close(struct lane *lane);

/* The exchange that a reply belongs to, or NULL. */
struct exchange *lane_match(struct lane *lane, uint64_t tid);

/* Sends afresh all that has been sent, and ignores replies to earlier tries. */
void lane_restart(struct lane *lane);

void exchange_begin(struct exchange *exchange, struct lane *lane);

/* Harmless on one that is not under way. */
void exchange_end(struct exchange *exchange);

#endif
