/* Queue pairs, and the ops that are posted on them. Only an XRC send QP has several links. */
#ifndef BTL_OPENIB_QP_H
#define BTL_OPENIB_QP_H

#include "opal/mca/btl/openib/btl_openib_port.h"

struct openib_link;

/* Set in the wr_id of a send, which is its openib_qp. A receive's is its openib_buffer. */
#define OPENIB_SEND_MARK UINT64_C(1)

struct openib_qp {
    struct ibv_qp *verbs;
    struct openib_device *device;
    struct kit_list posted; /* oldest first */
    int room;
    unsigned unsignalled; /* the newest ops, which no completion is due for */
    unsigned signal_interval;
    uint32_t max_inline;

    struct openib_port *port;
    struct kit_list links;
    uint32_t psn;
    bool opened;  /* an XRC receive QP that another link created */
    bool counted; /* in the port's `qps` */
    bool broken;  /* nothing more will be posted */
    bool shut;    /* nor confirmed */
    int flushing; /* CQ entries that its flushed requests may still take */

    /* For the watchdog. */
    bool completed;
    bool advancing;
    unsigned stalled_ticks;

    struct kit_list node;
};

extern struct kit_list openib_qps;

unsigned openib_qp_count(void);

/* Each gives the link a QP, and returns 0 or a negative errno. New ones are in INIT. */
int openib_qp_create(struct openib_link *link, enum ibv_qp_type type);
int openib_qp_open(struct openib_link *link, uint32_t number);
void openib_qp_share(struct openib_link *link, struct openib_qp *qp);

void openib_qp_describe(const struct openib_qp *qp, struct openib_qp_info *info);
int openib_qp_connect(struct openib_qp *qp, const struct openib_qp_info *peer);

/* Ends every link on the QP. */
void openib_qp_break(struct openib_qp *qp, const char *cause);

/* The same, on the device's word. `only_flushed` means that it named no fault. */
void openib_qp_failed(struct openib_qp *qp, bool only_flushed, const char *cause);

/* Once all its links are closed, stops the QP and returns its unconfirmed ops to their peers. */
void openib_qp_shut_if_unused(struct openib_qp *qp);

/* The last link to leave destroys the QP. */
void openib_qp_leave(struct openib_link *link);

#endif
