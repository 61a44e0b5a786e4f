/* An endpoint's own line to the SA.
 *
 * The daemon offers one too, but it allows one query at a time by default, keeps the SA's first LID
 * after a failover, and calls back into endpoints that have been closed.
 */
#ifndef ACM_SA_PORT_H
#define ACM_SA_PORT_H

#include "contrib/acm/sa.h"
#include "opal/mca/common/hca/port.h"

struct sa_port {
    const struct hca_port *port;
    int id; /* libibumad's */
    int agent;
    uint16_t pkey_index;
    uint16_t sm_lid;
    uint8_t sm_sl;
    int reply_window_ms; /* the kernel drops a reply that comes later */
};

/* Returns 0 or a negative errno, which it has logged. `port` must outlive it. */
int sa_port_open(struct sa_port *sa, const struct hca_port *port);
void sa_port_close(struct sa_port *sa);

/* Readable when there is something to receive. */
int sa_port_fd(const struct sa_port *sa);

/* Reads again where the subnet manager is. */
void sa_port_locate(struct sa_port *sa);

void sa_port_send(struct sa_port *sa, const struct umad_sa_packet *mad);

/* Returns the size of a reply, 0 for anything else that was read, or a negative errno: -EAGAIN if
 * nothing is waiting. */
int sa_port_receive(struct sa_port *sa, struct umad_sa_packet *mad);

#endif
