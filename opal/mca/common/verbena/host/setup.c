#include "opal/mca/common/verbena/host/setup.h"

#include "opal/mca/btl/base/base.h"

#include "opal/mca/common/hca/slab.h"
#include "opal/mca/common/kit/clock.h"
#include "opal/mca/common/kit/random.h"
#include "opal/mca/common/verbena/host/atomics.h"
#include "opal/mca/common/verbena/host/cache.h"
#include "opal/mca/common/verbena/host/compat.h"
#include "opal/mca/common/verbena/host/help.h"
#include "opal/mca/common/verbena/host/params.h"
#include "opal/mca/common/verbena/host/ports.h"
#include "opal/mca/common/verbena/host/strangers.h"

/* This has to come before any device is opened. */
static bool prepare_for_fork(void)
{
    if (params.want_fork_support == 0 || ibv_is_fork_initialized() != IBV_FORK_DISABLED) {
        return true;
    }
    int error = ibv_fork_init();
    if (error && params.want_fork_support > 0) {
        char cause[128];
        snprintf(cause, sizeof(cause), "ibv_fork_init failed: %s", strerror(error));
        help_post(VERBENA_FATAL, "bad parameter", FACTS("want_fork_support", "1", cause));
        return false;
    }
    return true;
}

static uint64_t now(void *context)
{
    (void) context;
    return kit_now_ns();
}

static void log_line(void *context, const char *line)
{
    (void) context;
    help_log(INT_MIN, "%s", line);
}

static void diag(void *context, enum verbena_severity severity, const char *topic,
                 const char *const facts[])
{
    (void) context;
    help_post(severity, topic, facts);
}

static void attend(void *context, struct verbena_engine *engine)
{
    (void) context;
    help_show(false);
    strangers_meet(engine);
}

static const struct verbena_host calls = {
    .now = now,
    .log = log_line,
    .diag = diag,
    .attend = attend,
    .query_cpcs = ports_query_cpcs,
    .refresh_port = ports_refresh,
    .open_xrcd = ports_open_xrcd,
};

/* Their PCIe root complexes fall well short of a fast port's rate with strict ordering. */
static bool is_amd_processor(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static struct verbena_config configuration(void)
{
    return (struct verbena_config){
        .name = {OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid},
        .host_name = opal_process_info.nodename,
        .token = kit_random_u64(),
        /* Open MPI 4.1 claims progress threads in every job, so we go by what its own locks go by.
         */
        .several_threads = compat_several_threads(),
        .batching = params.use_message_coalescing,
        .use_rings = params.use_eager_rdma,
        .max_rings = params.max_eager_rdma,
        .max_inline = params.max_inline_data,
        .cq_size = params.cq_size,
        .recovery_timeout = params.recovery_timeout,
        .device_atomics = params.atomics == ATOMICS_DEVICE ||
                          (params.atomics == ATOMICS_AUTO && !params.recovery_timeout),
        .atomics_vetoed = &atomics_vetoed,
        .relaxed_ordering =
            params.relaxed_ordering < 0 ? is_amd_processor() : params.relaxed_ordering,
        .is_removed = hca_device_is_removed,
        .initiator_depth = (uint8_t) params.initiator_depth,
        .responder_resources = (uint8_t) params.responder_resources,
        .service_level = (uint8_t) params.service_level,
        .timeout = (uint8_t) params.timeout,
        .retry_count = (uint8_t) params.retry_count,
        .rnr_retry = (uint8_t) params.rnr_retry,
        .min_rnr_timer = (uint8_t) params.min_rnr_timer,
        .memlock_limit = hca_memlock_raise(),
        .max_pinned = params.max_pinned,
        .max_qps = (unsigned) params.max_qps,
        .local_ranks = (unsigned) opal_process_info.num_local_peers + 1,
        .local_rank = (unsigned) opal_process_info.my_local_rank,
        .verbosity = opal_btl_base_framework.framework_verbose,
        .trace = params.trace,
    };
}

struct verbena_engine *setup_engine(struct verbena_sizes *sizes, bool in_job)
{
    if (!params_settle(sizes) || !prepare_for_fork()) {
        return NULL;
    }
    struct verbena_config config = configuration();
    config.layout = params.layout;
    config.queues = params.queues;
    config.longest_batch = sizes->eager_limit;
    if (in_job) {
        config.job_ranks = compat_job_size(OPAL_PROC_MY_NAME.jobid);
        cache_configure(&config);
    }
    struct verbena_engine *engine = verbena_create(&config, &calls);
    if (engine) {
        ports_open(engine);
    } else {
        help_post(VERBENA_WARNING, "cannot start", FACTS("malloc", strerror(ENOMEM)));
    }
    return engine;
}

/* The limit does not bind a privileged user, so only an attempt can tell. */
static bool can_lock(size_t size)
{
    struct hca_slab trial = {0};
    bool able = hca_memlock_limit() / 16 >= size ||
                hca_slab_create(&trial, ports_first_pd(), size, IBV_ACCESS_LOCAL_WRITE) == 0;
    hca_slab_destroy(&trial);
    return able;
}

bool setup_check_memory(const struct verbena_engine *engine)
{
    if (ports_in_use() == 0) {
        return true;
    }
    struct verbena_needs needs = verbena_least_pinned(engine);
    char need[100];
    if (params.max_pinned && params.max_pinned < needs.on_each_device) {
        char value[32];
        snprintf(value, sizeof(value), "%zu", params.max_pinned);
        snprintf(need, sizeof(need), "these receive queues need at least %zuK",
                 needs.on_each_device / 1024);
        help_post(VERBENA_FATAL, "bad parameter", FACTS("max_pinned", value, need));
        return false;
    }
    if (!can_lock(needs.in_all)) {
        snprintf(need, sizeof(need), "%zu KiB", needs.in_all / 1024);
        help_post(VERBENA_WARNING, "memlock too low",
                  FACTS(hca_memlock_text(hca_memlock_limit()).text, need));
        return false;
    }
    return true;
}
