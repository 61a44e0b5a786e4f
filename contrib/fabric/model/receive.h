/* Receive queues, a QP's own or shared, and the delivery of a message into one. */
#ifndef FABRIC_RECEIVE_H
#define FABRIC_RECEIVE_H

#include "contrib/fabric/model/cq.h"

#define GRH_SIZE 40

struct receive_queue {
    struct object object;
    ref_t ring;
    uint32_t mask, stride, max_wr, max_sge, pd;
    uint32_t number; /* only an SRQ has one */
    ref_t xrc_domain, xrc_cq;

    /* As on hardware, an entry is free again only when its completion has been polled. */
    OWN_LINE struct lock post_lock;
    _Atomic uint32_t posted, reaped;

    OWN_LINE uint32_t consumed; /* under rx_lock, like the limit */
    uint32_t limit, known_posted;
};

/* What the completion of a receive says, and the bytes that go with it. */
struct arrival {
    const struct buffer *payload; /* NULL for an RDMA write with immediate data */
    uint32_t length;
    uint32_t qp_num, src_qp, imm_data;
    uint16_t slid;
    uint8_t flags, sl, pkey_index;
    uint8_t gap; /* bytes left unwritten before the payload, for a datagram without a GRH */
    bool solicited;
};

enum delivery {
    DELIVERED,
    DELIVERY_NO_RECEIVE,
    DELIVERY_PROCESS_GONE,
    DELIVERY_TOO_LONG,
    DELIVERY_BAD_BUFFER,
    DELIVERY_CQ_OVERRUN,
};

struct receive_queue *receive_queue_create(struct context *context, uint32_t pd, uint32_t max_wr,
                                           uint32_t max_sge);
void receive_queue_free(struct receive_queue *queue);
int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *request,
                       struct ibv_recv_wr **refused);

/* These need the owner's rx_lock. Without a CQ, flushing discards the receives. */
bool receive_queue_is_empty(const struct receive_queue *queue);
enum delivery receive_queue_deliver(struct receive_queue *queue, struct cq *cq,
                                    const struct arrival *arrival);
void receive_queue_flush(struct receive_queue *queue, struct cq *cq, uint32_t qp_num);

/* Makes a new queue a shared one. On failure the caller frees it. */
bool srq_register(struct receive_queue *queue);
/* Returns the number of its events that were read. */
uint32_t srq_destroy(struct receive_queue *queue);

#endif
