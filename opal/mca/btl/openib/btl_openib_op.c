#include "opal/mca/btl/openib/btl_openib_op.h"

#include <sys/param.h>

#define CACHE_LINE 64
#define HEADROOM   (sizeof(struct openib_seal) + sizeof(struct openib_header))

#define GROWTH_BYTES     (48UL << 10)
#define SMALL_POOL_BYTES (384UL << 10)
#define LARGE_POOL_BYTES (832UL << 10)

struct openib_pool openib_pools[OPENIB_POOL_COUNT];

static size_t stride_of(const struct openib_pool *pool)
{
    return roundup(HEADROOM + pool->size, CACHE_LINE);
}

static unsigned growth_of(const struct openib_pool *pool)
{
    return (unsigned) MAX(MIN(GROWTH_BYTES / stride_of(pool), 64), 1);
}

/* A pool that is no larger than the one before it is never asked. */
static bool in_use(const struct openib_pool *pool)
{
    return pool == openib_pools || pool->size > MAX(pool[-1].size, OPENIB_SMALL_SIZE);
}

void openib_pools_init(void)
{
    const size_t sizes[OPENIB_POOL_COUNT] = {OPENIB_SMALL_SIZE, openib_module.btl_eager_limit,
                                             openib_layout_largest(&openib.layout)};
    for (int i = 0; i < OPENIB_POOL_COUNT; i++) {
        struct openib_pool *pool = &openib_pools[i];
        bool small = i == OPENIB_POOL_SMALL;
        /* Large buffers are few, so they must not linger behind unsignalled sends. */
        *pool = (struct openib_pool){.size = sizes[i], .flags = small ? 0 : OPENIB_OP_URGENT};
        pool->most =
            (unsigned) MAX((small ? SMALL_POOL_BYTES : LARGE_POOL_BYTES) / stride_of(pool), 8);
        kit_list_init(&pool->free);
        kit_list_init(&pool->regions);
    }
}

void openib_pools_free(void)
{
    for (int i = 0; i < OPENIB_POOL_COUNT; i++) {
        openib_regions_free(&openib_pools[i].regions);
    }
}

static int add_ops(struct openib_pool *pool)
{
    unsigned count = growth_of(pool);
    struct openib_region *region =
        openib_region_add(&pool->regions, NULL, count * stride_of(pool), IBV_ACCESS_LOCAL_WRITE,
                          count * sizeof(struct openib_op));
    if (!region) {
        return -errno;
    }
    struct openib_op *ops = (struct openib_op *) region->items;
    for (unsigned i = 0; i < count; i++) {
        uint8_t *buffer = (uint8_t *) region->slab.base + i * stride_of(pool);
        ops[i].pool = pool;
        ops[i].header = (struct openib_header *) (buffer + sizeof(struct openib_seal));
        ops[i].keys = &region->keys.handle;
        kit_list_push_back(&pool->free, &ops[i].node);
    }
    pool->count += count;
    return 0;
}

bool openib_pool_grow(struct openib_pool *pool)
{
    if (pool->count >= pool->most || kit_now_ns() < pool->retry_at) {
        return false;
    }
    if (add_ops(pool) != 0) {
        pool->retry_at = kit_now_ns() + 100 * OPENIB_MS;
        return false;
    }
    return true;
}

int openib_pools_stock(void)
{
    int error = 0;
    for (int i = 0; i < OPENIB_POOL_COUNT && !error; i++) {
        if (in_use(&openib_pools[i]) && openib_pools[i].count == 0) {
            error = add_ops(&openib_pools[i]);
        }
    }
    return error;
}

size_t openib_pools_least_bytes(void)
{
    size_t bytes = 0;
    for (const struct openib_pool *pool = openib_pools; pool < openib_pools + OPENIB_POOL_COUNT;
         pool++) {
        bytes += in_use(pool) ? growth_of(pool) * stride_of(pool) : 0;
    }
    return bytes;
}

struct openib_op *openib_op_on_heap(enum openib_op_kind kind, size_t size)
{
    struct openib_op *op = malloc(sizeof(*op) + sizeof(struct openib_header) + size);
    if (op) {
        op->pool = NULL;
        op->header = (struct openib_header *) (op + 1);
        op->length = (uint32_t) size;
        op->messages = 1;
        op->kind = (uint8_t) kind;
        op->flags = 0;
    }
    return op;
}

void openib_ops_discard(struct kit_list *list)
{
    for (struct kit_list *node; (node = kit_list_pop_front(list));) {
        openib_op_release(kit_container_of(node, struct openib_op, node));
    }
}
