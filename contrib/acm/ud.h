/* An endpoint's UD queue pair. All buffers are registered once. Requests and replies have separate
 * send credits, so neither can starve the other; a packet that finds none waits its turn. */
#ifndef ACM_UD_H
#define ACM_UD_H

#include "contrib/acm/resolver.h"
#include "opal/mca/common/hca/port.h"

struct ud;

typedef void ud_receive_fn(void *context, const struct wire_sender *sender, const void *packet,
                           size_t size);

/* Returns 0 or a negative errno, which it has logged. `port` must outlive it. */
int ud_open(const struct hca_port *port, const struct options *options, struct ud **result);
void ud_close(struct ud *ud);

int ud_fd(const struct ud *ud);

/* When a job starts, every host hears every request. While they come in a storm it is far cheaper
 * to collect them after short pauses than to be woken for each. */
enum ud_pace {
    UD_AT_ONCE,
    UD_AFTER_PAUSE,
    UD_WHEN_READABLE
};

#define UD_PAUSE_MS 1

/* Handles a batch of completions, and says when to call again. The first call is due at once. */
enum ud_pace ud_progress(struct ud *ud, ud_receive_fn *receive, void *context);

int ud_attach(struct ud *ud, const struct umad_sa_mcmember_record *group);
void ud_multicast(struct ud *ud, const uint8_t packet[WIRE_SIZE]);
void ud_unicast(struct ud *ud, const struct resolver_way *way, const uint8_t packet[WIRE_SIZE]);

#endif
