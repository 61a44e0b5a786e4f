/* A librdmacm and a transport that do nothing but keep count, so that a test can deal out any
 * event. */
#ifndef TEST_UNIT_RDMACM_STAGE_H
#define TEST_UNIT_RDMACM_STAGE_H

#include "opal/mca/cpc/rdmacm/rdmacm.h"

struct stage {
    /* Set by the test. */
    struct rdmacm_settings settings;
    mca_cpc_port_t port;
    int ports_taken_below; /* binding a lower port number fails */
    bool has_af_ib;
    bool port_is_down;
    int modify_error;
    bool refuses_offers;

    mca_cpc_module_t *module;
    mca_cpc_link_t link;
    char reason[MCA_CPC_REASON_MAX];

    /* What the module has done. */
    int live_ids, resolves, connects, accepts, rejects, disconnects, establishes;
    int offers, readies, refusals, failures, closings;
    struct rdma_cm_id *listener, *newest_id;
    struct sockaddr_storage source;
    struct rdma_conn_param parameters;
    uint8_t private_data[RDMACM_WIRE_MAX];
    struct ibv_qp_attr rtr, rts;
};

extern struct stage stage;

/* A RoCE port at 10.0.0.1. Change what is needed, then open. */
void stage_reset(void);
bool stage_open(void);
/* Closes the link and the module, and checks that no id is left. */
void stage_close(void);

void stage_connect(void);
/* `message` may be NULL. A connect request comes on a new id, whatever `id` is. */
void stage_event(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status,
                 const struct rdmacm_message *message);
/* Lets the next timer fire. False if there is none. */
bool stage_skip_ahead(void);

#endif
