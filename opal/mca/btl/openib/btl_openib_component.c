/* What Open MPI loads, and the steps from there to a working module. */
#include "opal/mca/btl/openib/btl_openib_module.h"

#include "opal/util/show_help.h"

#include "opal/mca/btl/openib/btl_openib_atomic.h"
#include "opal/mca/btl/openib/btl_openib_port.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_registration.h"
#include "opal/mca/btl/openib/btl_openib_rq.h"
#include "opal/mca/btl/openib/btl_openib_service.h"

/* For status cells, the first QP and rounding to pages. */
#define OTHER_PINNED_BYTES (32 << 10)

struct openib_state openib = {
    .gate = {.by_mutex = &(const bool){true}, .mutex = PTHREAD_MUTEX_INITIALIZER},
    .inbox = KIT_LIST_INITIALIZER(openib.inbox),
    .done = KIT_LIST_INITIALIZER(openib.done),
    .waiting = KIT_LIST_INITIALIZER(openib.waiting),
    .rings = KIT_LIST_INITIALIZER(openib.rings),
};

static int component_register(void)
{
    if (!openib_compat_fits_host()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    int status = openib_params_register();
    return status == OPAL_SUCCESS ? mca_cpc_base_register() : status;
}

static int component_open(void)
{
    opal_show_help_add_dir(VERBENA_DATADIR);
    return mca_cpc_base_open();
}

static int component_close(void)
{
    mca_cpc_base_close();
    return OPAL_SUCCESS;
}

/* This has to come before any device is opened. */
static bool prepare_for_fork(void)
{
    if (openib_params.want_fork_support == 0 || ibv_is_fork_initialized() != IBV_FORK_DISABLED) {
        return true;
    }
    int error = ibv_fork_init();
    if (error && openib_params.want_fork_support > 0) {
        char cause[128];
        snprintf(cause, sizeof(cause), "ibv_fork_init failed: %s", strerror(error));
        openib_fail("bad parameter", OPENIB_FACTS("want_fork_support", "1", cause));
        return false;
    }
    return true;
}

/* The limit does not bind a privileged user, so only an attempt can tell. */
bool openib_enough_lockable_memory(void)
{
    if (openib.port_count == 0) {
        return true;
    }
    size_t need = openib_pools_least_bytes() * openib.device_count + openib_ports_bytes_to_start() +
                  OTHER_PINNED_BYTES;
    for (unsigned lane = 0; lane < openib.layout.count; lane++) {
        need += openib_rq_least_bytes(&openib.layout.lanes[lane]);
    }
    struct hca_slab trial = {0};
    if (hca_memlock_limit() / 16 >= need ||
        hca_slab_create(&trial, openib.devices[0]->hca->pd, need, IBV_ACCESS_LOCAL_WRITE) == 0) {
        hca_slab_destroy(&trial);
        return true;
    }
    char text[32];
    snprintf(text, sizeof(text), "%zu KiB", need / 1024);
    openib_warn("memlock too low", OPENIB_FACTS(openib_memlock_text(), text));
    return false;
}

static void settle_module(void)
{
    mca_btl_base_module_t *module = &openib_module;
    module->btl_flags &= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS;
    module->btl_flags |= MCA_BTL_FLAGS_SEND | OPENIB_COMPAT_RDMA_FLAGS;
    if (!openib_registrations_open()) {
        module->btl_flags = MCA_BTL_FLAGS_SEND; /* the cache has said why */
    }
    if (module->btl_bandwidth == 0) {
        module->btl_bandwidth = openib.ports[0]->hca.bandwidth_mbps;
    }
    openib.batching = openib_params.use_message_coalescing;
}

static bool go_public(void)
{
    static char shape[OPENIB_LAYOUT_SHAPE_MAX];
    openib_layout_shape(&openib.layout, shape);
    openib.card.shape = shape;
    openib.card.device_atomics = openib_atomics_by_device();
    openib.card_size = openib_card_encode(&openib.card, openib.card_bytes, OPENIB_CARD_MAX);

    int error = openib_service_start();
    if (error) {
        char cause[128];
        snprintf(cause, sizeof(cause), "starting the service thread: %s", strerror(-error));
        openib_fail_resources(cause);
        return false;
    }
    if (openib_compat_publish(openib.card_bytes, openib.card_size) != OPAL_SUCCESS) {
        openib_service_stop();
        openib_fail_resources("publishing our addresses in the modex");
        return false;
    }
    return true;
}

bool openib_choose_ports(void)
{
    if (!openib_params_settle() || !prepare_for_fork()) {
        return false;
    }
    hca_memlock_raise();
    openib_pools_init();
    openib_ports_open();
    return true;
}

static bool start(void)
{
    if (!openib_choose_ports() || !openib_enough_lockable_memory()) {
        return false;
    }
    openib_ports_explain();
    if (openib.port_count == 0) {
        return false;
    }
    settle_module();
    openib_gate_init(&openib.gate, &opal_uses_threads);
    return go_public();
}

static mca_btl_base_module_t **component_init(int *count, bool progress_threads, bool mpi_threads)
{
    /* Open MPI 4.1 claims progress threads in every job, so the gate goes by what OPAL's own locks
     * go by. */
    (void) progress_threads, (void) mpi_threads;
    *count = 0;
    openib.name = (struct openib_name){OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid};
    openib.card.host = opal_process_info.nodename;
    openib.card.token = kit_random_u64();

    mca_btl_base_module_t **modules = malloc(sizeof(*modules));
    if (!modules) {
        openib_warn("cannot start", OPENIB_FACTS("malloc", strerror(ENOMEM)));
    }
    bool started = modules && openib_ports_present() && start();
    if (!started) {
        openib_shut_down();
    }
    /* Only a module can end the job, through the PML. So a failure keeps one, without ports. */
    if (!modules || (!started && !openib_failed())) {
        openib_problems_show_warnings();
        free(modules);
        return NULL;
    }
    modules[0] = &openib_module;
    *count = 1;
    return modules;
}

mca_btl_base_component_t mca_btl_openib_component = {
    .btl_version =
        {
            MCA_BTL_DEFAULT_VERSION("openib"),
            .mca_open_component = component_open,
            .mca_close_component = component_close,
            .mca_register_component_params = component_register,
        },
    .btl_init = component_init,
    .btl_progress = openib_progress,
};
