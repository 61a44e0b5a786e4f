#include "opal/mca/btl/openib/btl_openib_release.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "opal/memoryhooks/memory.h"

enum {
    TRIAL_BLOCK_SIZE = 60 << 10, /* too small for malloc to map it by itself */
    MOST_TRIAL_BLOCKS = 256,
    MAPPED_BLOCK_SIZE = 33 << 20, /* too large to change malloc's threshold for that */
};

/* From UCX's public ucm/api/ucm.h, which need not be installed. */
enum {
    UCM_VM_UNMAPPED = 1 << 17,
    UCM_NO_INSTALL = 1 << 24,
};
struct ucm_range {
    void *address;
    size_t size;
};
typedef void ucm_handler_fn(int event, const struct ucm_range *range, void *context);
typedef int8_t ucm_set_fn(int events, int priority, ucm_handler_fn *handler, void *context);
typedef void ucm_unset_fn(int events, ucm_handler_fn *handler, void *context);

static void *ucm_library;
static atomic_uintptr_t trial_address; /* 0 once its release has been heard */

static void note_release(void *base, size_t size, void *context, bool from_allocator)
{
    (void) context, (void) from_allocator;
    if (trial_address - (uintptr_t) base < size) {
        trial_address = 0;
    }
}

/* Inside free(), like Open MPI's own hook. The cache only marks its entries. */
static void released_through_ucm(int event, const struct ucm_range *range, void *context)
{
    (void) event;
    mca_rcache_base_module_t *cache = context;
    if (range->size > 0) {
        cache->rcache_invalidate_range(cache, range->address, range->size);
        note_release(range->address, range->size, NULL, true);
    }
}

/* Merely by being loaded, as it is with Open MPI 5's libmpi, UCX takes sbrk over. A shrinking heap
 * then never reaches Open MPI's hook, which is on brk. */
static void listen_to_ucm(mca_rcache_base_module_t *cache)
{
    ucm_library = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD);
    ucm_set_fn *set = ucm_library ? dlsym(ucm_library, "ucm_set_event_handler") : NULL;
    if (set) {
        set(UCM_VM_UNMAPPED | UCM_NO_INSTALL, 0, released_through_ucm, cache);
    }
}

static bool hears_unmapping(void)
{
    size_t size = (size_t) getpagesize();
    void *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return false;
    }
    trial_address = (uintptr_t) page;
    munmap(page, size);
    return trial_address == 0;
}

/* free() does not go through a munmap that was preloaded, and the hook may be on either. */
static bool hears_freeing(void)
{
    uint8_t *volatile block = malloc(MAPPED_BLOCK_SIZE);
    if (!block) {
        return false;
    }
    uintptr_t page_size = (uintptr_t) getpagesize();
    uintptr_t page = roundup((uintptr_t) block, page_size);
    trial_address = page;
    free(block);
    return trial_address == 0 || msync((void *) page, page_size, MS_ASYNC) == 0; /* still mapped */
}

/* Through malloc, since calling sbrk could race with another thread's malloc. An allocator that
 * never moves the break passes. */
static bool hears_heap_shrinking(void)
{
    void *volatile blocks[MOST_TRIAL_BLOCKS];
    unsigned count = 0;
    const void *before = sbrk(0);
    while (count < MOST_TRIAL_BLOCKS && sbrk(0) == before &&
           (blocks[count] = malloc(TRIAL_BLOCK_SIZE))) {
        count++;
    }
    uintptr_t last_byte = (uintptr_t) sbrk(0) - 1;
    trial_address = last_byte;
    while (count > 0) {
        free(blocks[--count]);
    }
    malloc_trim(0);
    return (uintptr_t) sbrk(0) > last_byte || trial_address == 0;
}

bool openib_releases_watch(mca_rcache_base_module_t *cache)
{
    listen_to_ucm(cache);
    /* The hook stays, because removing it is not safe while another thread frees memory. */
    return opal_mem_hooks_register_release(note_release, NULL) == OPAL_SUCCESS &&
           hears_unmapping() && hears_freeing() && hears_heap_shrinking();
}

void openib_releases_unwatch(mca_rcache_base_module_t *cache)
{
    opal_mem_hooks_unregister_release(note_release);
    if (!ucm_library) {
        return;
    }
    ucm_unset_fn *unset = dlsym(ucm_library, "ucm_unset_event_handler");
    if (unset) {
        unset(UCM_VM_UNMAPPED, released_through_ucm, cache);
    }
    dlclose(ucm_library);
    ucm_library = NULL;
}
