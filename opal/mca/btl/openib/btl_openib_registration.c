#include "opal/mca/btl/openib/btl_openib_registration.h"

#include "opal/mca/rcache/base/base.h"

#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_region.h"
#include "opal/mca/btl/openib/btl_openib_release.h"
#include "opal/mca/common/kit/hash.h"

/* The cache passes registrations between threads by atomics that ThreadSanitizer cannot see. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define FROM_CACHE(cached) __tsan_acquire(cached)
#define TO_CACHE(cached)   __tsan_release(cached)
#else
#define FROM_CACHE(cached) ((void) 0)
#define TO_CACHE(cached)   ((void) 0)
#endif

struct registration {
    mca_rcache_base_registration_t cached;
    struct openib_keys keys;
    unsigned users; /* counted only where peers may do atomics */
};

static mca_rcache_base_module_t *cache;
static uint32_t cache_flags;
static atomic_size_t registered_bytes;
static atomic_int last_error;

static struct kit_hash open_to_atomics; /* by the first remote key */
static bool eviction_requested;
static bool warned;

static unsigned verbs_access(int32_t rights)
{
    bool iwarp = false;
    for (unsigned i = 0; i < openib.device_count; i++) {
        iwarp |= openib.devices[i]->iwarp;
    }
    unsigned access = 0;
    if (rights & MCA_RCACHE_ACCESS_LOCAL_WRITE) {
        /* On iWARP the answer to a read is a remote write. */
        access |= IBV_ACCESS_LOCAL_WRITE | (iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
    }
    if (rights & MCA_RCACHE_ACCESS_REMOTE_READ) {
        access |= IBV_ACCESS_REMOTE_READ;
    }
    if (rights & MCA_RCACHE_ACCESS_REMOTE_WRITE) {
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    }
    if ((rights & MCA_RCACHE_ACCESS_REMOTE_ATOMIC) && openib.card.device_atomics) {
        access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    }
    return access;
}

/* The cache may hold its own lock around these two, so they stay out of the gate. */
static int pin(void *unused, void *base, size_t size, mca_rcache_base_registration_t *cached)
{
    (void) unused;
    struct registration *registration = (struct registration *) cached;
    FROM_CACHE(cached);
    registration->users = 0;
    int error = openib_keys_register(&registration->keys, 0, base, size,
                                     verbs_access(cached->access_flags));
    TO_CACHE(cached);
    if (error) {
        last_error = -error;
        /* This answer makes the cache evict and try again. */
        return error == -ENOMEM || error == -EAGAIN ? OPAL_ERR_OUT_OF_RESOURCE : OPAL_ERROR;
    }
    registered_bytes += size;
    return OPAL_SUCCESS;
}

static int unpin(void *unused, mca_rcache_base_registration_t *cached)
{
    (void) unused;
    FROM_CACHE(cached);
    openib_keys_deregister(&((struct registration *) cached)->keys);
    TO_CACHE(cached);
    registered_bytes -= (size_t) (cached->bound - cached->base) + 1;
    return OPAL_SUCCESS;
}

bool openib_registrations_open(void)
{
    mca_rcache_base_resources_t resources = {
        .cache_name = "verbena",
        .sizeof_reg = sizeof(struct registration),
        .register_mem = pin,
        .deregister_mem = unpin,
    };
    cache = mca_rcache_base_module_create("grdma", NULL, &resources);
    if (cache && !openib_releases_watch(cache)) {
        openib_log(10, "no hook reports freed memory, so registrations are not cached");
        cache_flags = MCA_RCACHE_FLAGS_CACHE_BYPASS;
    }
    return cache != NULL;
}

void openib_registrations_close(void)
{
    if (cache) {
        openib_releases_unwatch(cache);
        mca_rcache_base_module_destroy(cache);
        cache = NULL;
    }
    kit_hash_clear(&open_to_atomics);
}

static bool allows_atomics(const struct registration *registration)
{
    return registration->cached.access_flags & MCA_RCACHE_ACCESS_REMOTE_ATOMIC;
}

static bool add_user(struct registration *registration)
{
    const uint32_t *key = &registration->keys.handle.remote_keys[0];
    openib_enter();
    bool added =
        registration->users || kit_hash_put(&open_to_atomics, key, sizeof(*key), registration) == 0;
    registration->users += added;
    openib_leave();
    return added;
}

static void remove_user(struct registration *registration)
{
    const uint32_t *key = &registration->keys.handle.remote_keys[0];
    openib_enter();
    if (--registration->users == 0) {
        kit_hash_remove(&open_to_atomics, key, sizeof(*key));
    }
    openib_leave();
}

static void warn_once(size_t size, int error)
{
    char need[32];
    snprintf(need, sizeof(need), "%zu KiB", (size + 1023) / 1024);
    openib_enter();
    if (!warned) {
        warned = true;
        openib_warn("registration failed",
                    OPENIB_FACTS(need, strerror(error ? error : ENOMEM), openib_memlock_text()));
    }
    openib_leave();
    openib_problems_show();
}

mca_btl_base_registration_handle_t *openib_register_mem(mca_btl_base_module_t *module,
                                                        struct mca_btl_base_endpoint_t *endpoint,
                                                        void *base, size_t size, uint32_t flags)
{
    (void) module;
    (void) endpoint;
    mca_rcache_base_registration_t *cached;
    if (!cache) {
        return NULL;
    }
    if (cache->rcache_register(cache, base, size, cache_flags,
                               (int32_t) (flags & MCA_RCACHE_ACCESS_ANY),
                               &cached) != OPAL_SUCCESS) {
        warn_once(size, last_error);
        return NULL;
    }
    FROM_CACHE(cached);
    struct registration *registration = (struct registration *) cached;
    if (allows_atomics(registration) && !add_user(registration)) {
        cache->rcache_deregister(cache, cached);
        warn_once(size, ENOMEM);
        return NULL;
    }
    return &registration->keys.handle;
}

int openib_deregister_mem(mca_btl_base_module_t *module, mca_btl_base_registration_handle_t *handle)
{
    (void) module;
    if (!cache) {
        return OPAL_SUCCESS; /* a window that outlived the module */
    }
    struct registration *registration = kit_container_of(handle, struct registration, keys.handle);
    if (allows_atomics(registration)) {
        remove_user(registration);
    }
    TO_CACHE(&registration->cached);
    return cache->rcache_deregister(cache, &registration->cached);
}

void openib_registrations_request_eviction(void)
{
    eviction_requested = true;
    openib_call_application();
}

void openib_registrations_evict_if_requested(void)
{
    openib_enter();
    bool evicting = eviction_requested && cache;
    eviction_requested = false;
    openib_leave();
    while (evicting) {
        evicting = cache->rcache_evict(cache);
    }
}

size_t openib_registrations_bytes(void)
{
    return registered_bytes;
}

uint64_t *openib_registrations_atomic_word(uint32_t key, uint64_t address)
{
    const struct registration *registration = kit_hash_get(&open_to_atomics, &key, sizeof(key));
    if (!registration || address % sizeof(uint64_t) != 0) {
        return NULL;
    }
    /* The range is whole pages, so a word that starts in it ends in it. */
    unsigned char *base = registration->cached.base;
    uint64_t offset = address - (uintptr_t) base;
    return offset <= (uint64_t) (registration->cached.bound - base) ? (uint64_t *) (base + offset)
                                                                    : NULL;
}
