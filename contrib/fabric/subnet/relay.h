/* Carries MADs between the hosts and the SA, and does the kernel's part: it marks transaction IDs,
 * sends again, reports timeouts, and drops replies that nobody waits for. There is no RMPP. */
#ifndef FABRIC_SUBNET_RELAY_H
#define FABRIC_SUBNET_RELAY_H

#include "contrib/fabric/subnet/ibsim.h"

/* One umad_open_port. */
struct mad_port {
    int fd;
    struct place place;
};

extern struct sa_traffic sa_traffic[MAX_HOSTS];

/* Takes what a host has sent. False if it has hung up. */
bool relay_from_host(const struct mad_port *port);
void relay_from_sa(const struct sim_packet *packet);
void relay_forget(const struct mad_port *port);

/* Serves the requests that have timed out, and returns when to do so next. */
uint64_t relay_expire(uint64_t now);

/* Asks the SA something harmless, to learn whether it has begun to serve. */
void relay_probe(void);
bool relay_is_probe_reply(const struct sim_packet *packet);

#endif
