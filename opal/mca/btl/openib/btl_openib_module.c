#include "opal/mca/btl/openib/btl_openib_module.h"

#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_receive.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"
#include "opal/mca/btl/openib/btl_openib_send.h"
#include "opal/mca/btl/openib/btl_openib_service.h"
#include "opal/mca/btl/openib/btl_openib_transfer.h"

/* Pins the first buffers now that a PML is using us, to spare the first message the wait. Whatever
 * fails here is tried again, and reported, when a link needs it. */
static void stock_up(void)
{
    static bool stocked;
    if (stocked || openib.port_count == 0) {
        return;
    }
    stocked = true;
    openib_ports_start();
    openib_service_wake();
    struct openib_device *device = openib.ports[0]->device;
    const struct openib_lane *lane = &openib.layout.lanes[0];
    if (openib_device_start(device) == 0 && openib_pools_stock() == 0 &&
        openib_rq_shares(device, lane)) {
        openib_rq_shared(device, lane);
    }
}

static bool knows_card(struct openib_name name)
{
    openib_enter();
    stock_up();
    const openib_peer_t *peer = openib_peer_get(name);
    bool known = peer && peer->card;
    openib_leave();
    return known;
}

/* Returns the endpoint, or NULL if the process cannot be reached. */
static openib_peer_t *add_proc(opal_proc_t *proc)
{
    struct openib_name name = {proc->proc_name.jobid, proc->proc_name.vpid};
    uint8_t *bytes = NULL;
    size_t size = 0;
    if (!knows_card(name) && openib.port_count > 0 &&
        openib_compat_fetch(proc, &bytes, &size) != OPAL_SUCCESS) {
        return NULL;
    }

    openib_enter();
    openib_peer_t *peer = openib_peer_get(name);
    if (!peer) {
        openib_fail_resources("allocating a peer: out of memory");
    } else if (!peer->card && bytes) {
        free(peer->card_bytes);
        peer->card_bytes = bytes;
        peer->card_size = size;
        bytes = NULL;
        openib_peer_read_card(peer);
    }
    /* A job that we are about to end should not first be called unreachable, or move to tcp. */
    bool reachable = peer && (peer->rail_count > 0 || openib_failed());
    bool has_news = openib.needs_application;
    openib_leave();
    free(bytes);
    if (has_news && !reachable) {
        openib_problems_show();
    }
    return reachable ? peer : NULL;
}

static int add_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                     openib_peer_t **endpoints, opal_bitmap_t *reachable)
{
    (void) module;
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = add_proc(procs[i]);
        if (endpoints[i] && reachable) {
            opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

/* Open MPI calls this only for a process that it will not use, and in MPI_Finalize. */
static int del_procs(mca_btl_base_module_t *module, size_t count, opal_proc_t **procs,
                     openib_peer_t **endpoints)
{
    (void) module, (void) count, (void) procs, (void) endpoints;
    return OPAL_SUCCESS;
}

void openib_shut_down(void)
{
    openib_service_stop();
    atomic_store(&openib.polling, false);
    openib_receive_discard_all();
    openib_links_reap(true);
    kit_list_init(&openib.inbox);
    openib_ops_discard(&openib.done);
    openib_peers_free();
    for (unsigned i = 0; i < openib.device_count; i++) {
        kit_list_for_each_safe (node, &openib.devices[i]->shared_queues) {
            openib_rq_destroy(kit_container_of(node, struct openib_rq, node));
        }
    }
    if (openib.device_count > 0) {
        openib_pools_free();
    }
    openib_registrations_close();
    openib_ports_close();
}

static int finalize(mca_btl_base_module_t *module)
{
    (void) module;
    openib_say_goodbye();
    openib_problems_show_warnings();
    if (openib_params.report) {
        openib_report();
    }
    openib_shut_down();
    openib_problems_clear();
    return OPAL_SUCCESS;
}

mca_btl_base_module_t openib_module = {
    .btl_component = &mca_btl_openib_component,
    .btl_eager_limit = 12 << 10,
    .btl_rndv_eager_limit = 12 << 10,
    .btl_max_send_size = 12 << 10,
    .btl_rdma_pipeline_send_length = 1 << 20,
    .btl_rdma_pipeline_frag_size = 1 << 20,
    /* ob1's pipeline waits for ever for memory that cannot be registered; its other protocols fall
     * back on copying. */
    .btl_min_rdma_pipeline_size = SIZE_MAX,
    .btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT,
    .btl_latency = 4,
    .btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS,
    .btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP,
    .btl_registration_handle_size = OPENIB_MAX_PORTS * sizeof(uint32_t),
    .btl_put_local_registration_threshold = OPENIB_SMALL_SIZE,

    .btl_add_procs = add_procs,
    .btl_del_procs = del_procs,
    .btl_finalize = finalize,
    .btl_alloc = openib_alloc,
    .btl_free = openib_free,
    .btl_prepare_src = openib_prepare_src,
    .btl_send = openib_send,
    .btl_sendi = openib_sendi,
    .btl_put = openib_put,
    .btl_get = openib_get,
    .btl_dump = mca_btl_base_dump,
    .btl_atomic_fop = openib_atomic_fop,
    .btl_atomic_cswap = openib_atomic_cswap,
    .btl_register_mem = openib_register_mem,
    .btl_deregister_mem = openib_deregister_mem,
    .btl_register_error = openib_register_error,
};
