/* Allocation, lists and number tables inside the shared file. */
#ifndef FABRIC_HEAP_H
#define FABRIC_HEAP_H

#include "contrib/fabric/model/cluster.h"

/* The file is sparse: only pages in use take memory. */
#define HEAP_END (UINT64_C(16) << 30)

/* Returns zeroed memory on a cache line boundary, or NULL. */
void *heap_alloc(size_t size);
void heap_free(void *block, size_t size);

void list_add(ref_t *head, struct object *object);
void list_remove(ref_t *head, struct object *object);

static inline void *list_item(ref_t ref)
{
    return ref ? at(ref) : NULL;
}

/* Slots never move, so they may be read without a lock, and checked again under the owner's. */
struct slot {
    _Atomic uint32_t number; /* 0 when free */
    _Atomic ref_t context;
    ref_t object; /* when free, the index of the next free slot */
    uint8_t generation;
};

bool table_init(struct table *table, unsigned index_bits);
/* Stores the new number in *number before anybody can find the object. */
bool table_insert(struct table *table, struct object *object, uint32_t *number);
/* Needs the rx_lock of the object's context. */
void table_remove(struct table *table, uint32_t number);

static inline struct slot *table_slot(const struct table *table, uint32_t number)
{
    return (struct slot *) at(table->slots) + (number & ((1U << table->index_bits) - 1));
}

/* The context that owns `number` at this moment, or NULL. */
static inline struct context *table_owner(const struct table *table, uint32_t number)
{
    struct slot *slot = table_slot(table, number);
    return number && slot->number == number ? at(slot->context) : NULL;
}

/* The object, if `context` owns it. It stays valid while a lock of that context is held. */
static inline void *table_find(const struct table *table, uint32_t number,
                               const struct context *context)
{
    return table_owner(table, number) == context ? at(table_slot(table, number)->object) : NULL;
}

static inline uint32_t power_of_two_above(uint32_t value)
{
    return value ? 2U << (31 - __builtin_clz(value)) : 1;
}

#endif
