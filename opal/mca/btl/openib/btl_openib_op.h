/* Ops, and the pools that they come from. */
#ifndef BTL_OPENIB_OP_H
#define BTL_OPENIB_OP_H

#include "opal/mca/btl/openib/btl_openib_region.h"

/* With a seal and a header before it, a small buffer fills six cache lines. */
#define OPENIB_SMALL_SIZE 360

enum openib_op_kind {
    OPENIB_OP_MESSAGE,
    OPENIB_OP_PUT,
    OPENIB_OP_GET,
    OPENIB_OP_FETCH_ADD,
    OPENIB_OP_COMPARE_SWAP,
    OPENIB_OP_HELLO, /* these two belong to their link, and die with it */
    OPENIB_OP_PROBE,
};

enum {
    OPENIB_OP_URGENT = 1 << 0,    /* its completion is wanted at once */
    OPENIB_OP_NOTIFY = 1 << 1,    /* Open MPI waits for a callback */
    OPENIB_OP_SOLICIT = 1 << 2,   /* wakes the receiver's service thread */
    OPENIB_OP_SEQUENCED = 1 << 3, /* it has been posted before */
    OPENIB_OP_SIGNALLED = 1 << 4,
    OPENIB_OP_STRIPED = 1 << 5, /* any good rail may carry it */
};

struct openib_transfer {
    void *local;
    uint64_t remote;
    const mca_btl_base_registration_handle_t *local_keys;
    uint32_t remote_keys[OPENIB_MAX_PORTS];
    uint64_t operand;
    uint64_t compare;

    /* A large transfer is posted as pieces, which point to the op that Open MPI waits for. */
    struct openib_op *whole;
    size_t pieces_left;

    mca_btl_base_rdma_completion_fn_t callback;
    mca_btl_base_registration_handle_t *local_handle;
    void *context;
    void *data;
};

struct openib_op {
    struct kit_list node; /* in a pool, a peer's backlog, a QP, or openib.done */
    struct openib_link *link;
    struct openib_pool *pool; /* NULL on the heap, from where a message must be copied to be sent */
    struct openib_header *header; /* the payload follows it, and room for a seal precedes it */
    const mca_btl_base_registration_handle_t *keys;
    uint32_t length;
    uint16_t messages; /* how many of Open MPI's it holds */
    uint8_t kind;
    uint8_t flags;
    uint8_t tag;
    uint8_t lane;

    struct mca_btl_base_endpoint_t *peer; /* set where there is a callback */
    union {
        struct {
            mca_btl_base_descriptor_t descriptor;
            mca_btl_base_segment_t segment;
        };
        struct openib_transfer transfer;
    };
};

struct openib_pool {
    struct kit_list free;
    size_t size;
    uint8_t flags; /* what its ops start with */
    unsigned count;
    unsigned most;
    uint64_t retry_at; /* after it failed to grow */
    struct kit_list regions;
};

enum {
    OPENIB_POOL_SMALL,
    OPENIB_POOL_EAGER,
    OPENIB_POOL_LARGEST,
    OPENIB_POOL_COUNT,
};

extern struct openib_pool openib_pools[OPENIB_POOL_COUNT] __attribute__((visibility("hidden")));

void openib_pools_init(void);
void openib_pools_free(void);

/* Makes sure that each pool has a few ops, so that a lack of memory only slows a job down. */
int openib_pools_stock(void);
size_t openib_pools_least_bytes(void);

bool openib_pool_grow(struct openib_pool *pool);

/* An op in ordinary memory, with room for `size` bytes. NULL if there is none. */
struct openib_op *openib_op_on_heap(enum openib_op_kind kind, size_t size);

/* A message op with a registered buffer. NULL if the pool is used up. */
static inline struct openib_op *openib_op_registered(size_t size)
{
    struct openib_pool *pool = openib_pools;
    while (size > pool->size) {
        pool++;
    }
    if (OPAL_UNLIKELY(kit_list_empty(&pool->free)) && !openib_pool_grow(pool)) {
        return NULL;
    }
    struct openib_op *op =
        kit_container_of(kit_list_pop_front(&pool->free), struct openib_op, node);
    op->length = (uint32_t) size;
    op->messages = 1;
    op->kind = OPENIB_OP_MESSAGE;
    op->flags = pool->flags;
    return op;
}

static inline uint8_t *openib_op_payload(const struct openib_op *op)
{
    return (uint8_t *) (op->header + 1);
}

static inline void openib_op_release(struct openib_op *op)
{
    if (OPAL_LIKELY(op->pool != NULL)) {
        kit_list_push_front(&op->pool->free, &op->node);
    } else {
        free(op);
    }
}

/* The op has done its work: its callback is due, if it has one. */
static inline void openib_op_finish(struct openib_op *op)
{
    if (op->flags & OPENIB_OP_NOTIFY) {
        kit_list_push_back(&openib.done, &op->node);
    } else {
        openib_op_release(op);
    }
}

static inline struct openib_op *openib_op_first(const struct kit_list *list)
{
    return kit_list_empty(list) ? NULL : kit_container_of(list->next, struct openib_op, node);
}

/* Empties a list of ops without any callback. */
void openib_ops_discard(struct kit_list *list);

#endif
