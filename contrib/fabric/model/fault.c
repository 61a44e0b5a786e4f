#include "contrib/fabric/model/fault.h"

/* What "any" stands for. How often the others are called depends on timing. */
static const char *const control_calls[] = {
    "ibv_get_device_list",
    "ibv_open_device",
    "ibv_close_device",
    "ibv_query_device",
    "ibv_query_port",
    "ibv_query_gid",
    "ibv_query_gid_ex",
    "ibv_query_gid_table",
    "ibv_query_pkey",
    "ibv_get_pkey_index",
    "ibv_alloc_pd",
    "ibv_dealloc_pd",
    "ibv_reg_mr",
    "ibv_dereg_mr",
    "ibv_create_comp_channel",
    "ibv_destroy_comp_channel",
    "ibv_create_cq",
    "ibv_resize_cq",
    "ibv_destroy_cq",
    "ibv_create_srq",
    "ibv_create_srq_ex",
    "ibv_modify_srq",
    "ibv_query_srq",
    "ibv_get_srq_num",
    "ibv_destroy_srq",
    "ibv_create_qp",
    "ibv_create_qp_ex",
    "ibv_open_qp",
    "ibv_modify_qp",
    "ibv_query_qp",
    "ibv_destroy_qp",
    "ibv_create_ah",
    "ibv_init_ah_from_wc",
    "ibv_destroy_ah",
    "ibv_attach_mcast",
    "ibv_detach_mcast",
    "ibv_open_xrcd",
    "ibv_close_xrcd",
    "rdma_create_event_channel",
    "rdma_get_devices",
    "rdma_create_id",
    "rdma_migrate_id",
    "rdma_set_option",
    "rdma_getaddrinfo",
    "rdma_bind_addr",
    "rdma_listen",
    "rdma_resolve_addr",
    "rdma_resolve_route",
    "rdma_create_qp",
    "rdma_init_qp_attr",
    "rdma_connect",
    "rdma_accept",
    "rdma_reject",
    "rdma_establish",
    "rdma_notify",
    "rdma_disconnect",
    "rdma_join_multicast",
    "rdma_leave_multicast",
};

static const char *const data_calls[] = {
    "ibv_post_send",     "ibv_post_recv",    "ibv_post_srq_recv",   "ibv_poll_cq",
    "ibv_req_notify_cq", "ibv_get_cq_event", "ibv_get_async_event", "rdma_get_cm_event",
};

static bool is_among(const char *call, const char *const *calls, size_t count)
{
    while (count && strcmp(call, calls[count - 1]) != 0) {
        count--;
    }
    return count != 0;
}

bool fault_call_is_known(const char *call)
{
    return strcmp(call, "any") == 0 || is_among(call, control_calls, LENGTH(control_calls)) ||
           is_among(call, data_calls, LENGTH(data_calls));
}

int fault_match(const char *call)
{
    struct host *host = &cluster->hosts[self_host];
    int error = 0;
    for (int i = 0; i < host->fault_count; i++) {
        struct fault *fault = &host->faults[i];
        if (strcmp(fault->call, "any") == 0 ? is_among(call, data_calls, LENGTH(data_calls))
                                            : strcmp(fault->call, call) != 0) {
            continue;
        }
        uint64_t ordinal = ++fault->calls;
        if (ordinal == fault->nth) {
            strncpy(fault->hit, call, sizeof(fault->hit) - 1);
        }
        if (ordinal == fault->nth || (fault->onwards && ordinal > fault->nth)) {
            error = fault->error;
        }
    }
    return error;
}
