/* What the connections of one loop share on one device: a completion channel, a few completion
 * queues and perhaps a shared receive queue. All of it is under the loop's lock. */
#ifndef RPCRDMA_HUB_H
#define RPCRDMA_HUB_H

#include "contrib/rpcrdma/transport/device.h"
#include "contrib/rpcrdma/transport/loop.h"
#include "opal/mca/common/kit/hash.h"

/* A queue pair's place in a hub. Completions find it by QP number, never by a pointer, so that one
 * which outlives its QP is harmless. */
struct port {
    struct hub *hub;
    struct queue *queue;
    struct ibv_cq *cq;
    unsigned entries;      /* reserved in the completion queue */
    unsigned shared_slots; /* reserved in the shared receive queue; 0 if it has its own receives */
    void (*complete)(struct port *port, const struct ibv_wc *completion);
};

struct hub {
    struct loop *loop;
    struct device *device;
    struct ibv_comp_channel *channel;
    struct watch watch;
    struct kit_list queues;
    struct kit_hash ports;
    struct ring shared;
    unsigned shared_reserved;
    struct kit_list link;
};

struct hub_request {
    unsigned send_depth;
    unsigned recv_depth;
    unsigned srq_depth; /* this and `slot_size` must be the same throughout a loop */
    unsigned slot_size;
};

/* Finds or makes the hub for a device, and reserves room for all that a QP can complete. */
int hub_reserve(struct loop *loop, struct ibv_context *context, const struct hub_request *request,
                struct port *port, struct problem *problem);
void hub_unreserve(struct port *port);

int hub_attach(struct port *port, uint32_t qp_number);
void hub_detach(struct port *port, uint32_t qp_number);

/* Handles what is in the port's completion queue, for all the ports that share it. Not to be called
 * from a completion handler. */
void hub_poll(const struct port *port);

/* Before sleeping: polls all the loop's completion queues until `done`, for at most `spin_us`. An
 * answer that comes that soon then costs no interrupt and no wake-up. After each spin in vain, more
 * are skipped, so a slow peer or a shared processor wastes next to nothing. */
void hub_spin(struct loop *loop, unsigned spin_us, bool (*done)(const void *subject),
              const void *subject);

/* Once a loop has no connections left. */
void hub_destroy_all(struct loop *loop);

#endif
