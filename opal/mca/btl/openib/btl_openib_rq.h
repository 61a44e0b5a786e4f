/*
 * Receive queues, shared or a link's own, and the credits that stand for their buffers.
 *
 * A peer is promised only buffers that are posted, so a send never meets an empty queue. That keeps
 * iWARP connections alive, keeps a sleeping rank from blocking an XRC QP, and lets a probe through
 * to a stopped process.
 */
#ifndef BTL_OPENIB_RQ_H
#define BTL_OPENIB_RQ_H

#include "opal/mca/btl/openib/btl_openib_device.h"

struct openib_link;

struct openib_buffer {
    struct kit_list node; /* in openib.inbox, or among a stream's early arrivals */
    struct openib_link *link;
    struct openib_rq *rq; /* NULL for a copy out of a polled ring */
    struct openib_header *header;
    uint32_t length; /* of the payload */
    struct ibv_recv_wr request;
    struct ibv_sge sge;
};

struct openib_rq {
    int spare;           /* posted, and promised to nobody */
    unsigned idle_count; /* used, and not yet posted again */
    unsigned chain;      /* how many of those to gather */
    struct ibv_recv_wr *idle;

    struct ibv_srq *srq;
    struct ibv_qp *qp; /* for a link's own queue, while it is open */
    bool shared;
    uint32_t srq_number;

    const struct openib_lane *lane;
    struct openib_device *device;
    unsigned capacity;
    unsigned buffers;
    unsigned links;
    unsigned busy_links;
    struct kit_list regions;
    struct kit_list node;
};

/* Whether the lane's buffers are in shared queues on this device. */
bool openib_rq_shares(const struct openib_device *device, const struct openib_lane *lane);

/* A shared queue with room for another link. NULL with errno set on failure. */
struct openib_rq *openib_rq_shared(struct openib_device *device, const struct openib_lane *lane);

/* A queue for one link. Set its `qp` before admitting the link. NULL on failure. */
struct openib_rq *openib_rq_private(struct openib_device *device, const struct openib_lane *lane);

void openib_rq_destroy(struct openib_rq *rq);
size_t openib_rq_least_bytes(const struct openib_lane *lane);

/* Gives the link its first credits. Returns 0 or a negative errno. */
int openib_rq_admit(struct openib_link *link);

/* Takes back what the link was promised and never used. */
void openib_rq_dismiss(struct openib_link *link);

/* Fits the link's window to its share of the queue, growing the queue if need be. */
void openib_rq_review(struct openib_link *link);

void openib_rq_repost(struct openib_rq *rq);
void openib_rq_arm_limit(struct openib_rq *rq);

/* For a progress call that has nothing better to do. */
void openib_rqs_repost_chains(void);

/* While spare buffers last, reposting waits for a lull, so that it delays no reply. */
static inline void openib_rq_recycle(struct openib_buffer *buffer)
{
    struct openib_rq *rq = buffer->rq;
    buffer->request.next = rq->idle;
    rq->idle = &buffer->request;
    rq->idle_count++;
    if (OPAL_UNLIKELY(rq->spare <= 0)) {
        openib_rq_repost(rq);
    } else if (rq->idle_count >= rq->chain) {
        openib.chain_waits = true;
    }
}

/* For a buffer that was used up without costing any link a credit. */
static inline void openib_rq_discard(struct openib_buffer *buffer)
{
    buffer->rq->spare--;
    openib_rq_recycle(buffer);
}

#endif
