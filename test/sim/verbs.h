/* Model verbs, which take the place of libibverbs' functions when the simulator is linked. Whatever
 * a device would punish in silence, such as an overrun CQ, fails the run. */
#ifndef TEST_SIM_VERBS_H
#define TEST_SIM_VERBS_H

#include "test/sim/world.h"

/* A queue that grows as needed. */
struct fifo {
    uint8_t *items;
    size_t item_size, capacity, first, count;
};

void *fifo_push(struct fifo *fifo);
void *fifo_at(const struct fifo *fifo, size_t index);
void *fifo_pop(struct fifo *fifo); /* valid until the next push; NULL if it is empty */

struct model_device {
    struct verbs_context verbs;
    struct hca_device hca;
    struct ibv_pd pd;
    struct node *node;
    unsigned index;
    struct model_cq *cq;
    struct fifo async_events;
    struct kit_list qps; /* its handles */
    unsigned objects;
};

struct model_cq {
    struct ibv_cq verbs;
    struct fifo completions;
    bool armed, armed_for_all;
    bool has_event;
};

struct posted_receive {
    uint64_t wr_id;
    struct ibv_sge sge;
};

struct model_srq {
    struct ibv_srq verbs;
    struct fifo receives;
    uint32_t number, capacity, limit;
};

struct posted_send {
    struct ibv_send_wr request;
    struct ibv_sge sge;
    uint8_t inline_data[128];
    uint8_t *answer; /* of a read, on its way back */
};

struct model_qp {
    uint32_t number;
    enum ibv_qp_type type;
    enum ibv_qp_state state;
    struct host *host;
    unsigned port;
    uint32_t peer_number;
    unsigned responder_resources;
    bool stopped;     /* by the engine, and not only by a failure */
    unsigned handles; /* an XRC receive QP has one for each rank that holds it */

    /* Not of an XRC receive QP. */
    struct model_device *device;
    struct ibv_qp *verbs;
    struct ibv_qp_cap cap;
    struct model_srq *srq;
    struct fifo receives;
    struct fifo sends;
    size_t executed; /* of `sends`, those whose acknowledgement is on its way */
    bool ack_left;
    unsigned unreported; /* unsignalled ones that still take room in the queue */
    enum ibv_wc_status refusal;
    uint64_t blocked_since;
    struct kit_timer timer;
};

struct qp_handle {
    struct ibv_qp verbs;
    struct model_qp *qp;
    struct kit_list node;
};

static inline struct model_device *model_device_of(struct ibv_context *context)
{
    return kit_container_of(context, struct model_device, verbs.context);
}

static inline struct model_qp *model_qp_of(struct ibv_qp *verbs)
{
    return kit_container_of(verbs, struct qp_handle, verbs)->qp;
}

/* verbs.c */
void verbs_reset(void);
struct model_device *verbs_open_device(struct node *node, unsigned index);
void verbs_close_device(struct model_device *device);
struct ibv_xrcd *verbs_open_xrcd(struct model_device *device);
struct model_qp *verbs_find_qp(uint32_t number);
struct model_srq *verbs_find_srq(uint32_t number);

/* NULL unless the key opens the range with that access on that device. */
void *verbs_translate(const struct model_device *device, uint32_t key, uint64_t address,
                      size_t size, unsigned access);

void verbs_complete(struct model_device *device, struct ibv_wc completion, bool solicited);
void verbs_raise_event(struct model_device *device, struct ibv_async_event event);

/* True, with errno set, for the call that is doomed. */
bool verbs_must_fail(struct node *node);

/* transport.c */
int transport_post_send(struct ibv_qp *verbs, struct ibv_send_wr *request,
                        struct ibv_send_wr **refused);
int transport_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *request,
                        struct ibv_recv_wr **refused);
int transport_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *request,
                            struct ibv_recv_wr **refused);
void transport_run(struct kit_timer *timer);

/* Moves the QP to the error state, and flushes it. */
void transport_fail(struct model_qp *qp);

/* Frees what it never carried out. */
void transport_forget(struct model_qp *qp);

#endif
