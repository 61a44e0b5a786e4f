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

/* Readable when ud_progress has work. */
int ud_fd(const struct ud *ud);

/* Handles a batch of completions. True if there may be more, whatever the descriptor says. */
bool ud_progress(struct ud *ud, ud_receive_fn *receive, void *context);

int ud_attach(struct ud *ud, const struct umad_sa_mcmember_record *group);
void ud_multicast(struct ud *ud, const uint8_t packet[WIRE_SIZE]);
void ud_unicast(struct ud *ud, const struct resolver_way *way, const uint8_t packet[WIRE_SIZE]);

#endif
