/* The component's MCA variables. Their descriptions are in btl_openib_params.c. */
#ifndef BTL_OPENIB_PARAMS_H
#define BTL_OPENIB_PARAMS_H

#include <stdbool.h>

enum openib_device_type {
    OPENIB_DEVICES_INFINIBAND,
    OPENIB_DEVICES_IWARP,
    OPENIB_DEVICES_ALL,
};

enum openib_atomics {
    OPENIB_ATOMICS_AUTO,
    OPENIB_ATOMICS_HOST,
    OPENIB_ATOMICS_DEVICE,
};

struct openib_params {
    char *if_include;
    char *if_exclude;
    char *ipaddr_include;
    char *ipaddr_exclude;
    char *cpc_include;
    char *cpc_exclude;
    char *receive_queues;

    int gid_index;
    int pkey;
    int service_level;
    int timeout;
    int retry_count;
    int rnr_retry;
    int min_rnr_timer;
    int max_inline_data;
    int use_eager_rdma;
    int max_eager_rdma;
    int want_fork_support;
    int max_btls;
    int cq_size;
    int recovery_timeout;
    int device_type;
    int atomics;

    bool report;
    bool allow_ib;
    bool ignore_locality;
    bool use_message_coalescing;
    bool warn_nonexistent_if;
};

extern struct openib_params openib_params;

int openib_params_register(void);

/* Clamps the numbers, reads the receive queues and fits the module's limits to them. False, with a
 * fatal problem posted, if a parameter makes no sense. */
bool openib_params_settle(void);

#endif
