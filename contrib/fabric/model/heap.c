#include "contrib/fabric/model/heap.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SMALLEST_CLASS = 6,
    /* Blocks this large are aligned for any page size, and go back to the kernel when freed. */
    PAGED_CLASS = 16,
    /* The lowest QP numbers are special on a real device. */
    FIRST_SLOT = 16,
};

static unsigned size_class(size_t size)
{
    return size <= CACHE_LINE ? SMALLEST_CLASS : 64 - __builtin_clzll(size - 1);
}

static void *take_fresh(struct heap *heap, unsigned class)
{
    uint64_t alignment = UINT64_C(1) << (class >= PAGED_CLASS ? PAGED_CLASS : SMALLEST_CLASS);
    uint64_t start = (heap->top + alignment - 1) & ~(alignment - 1);
    if (start + (UINT64_C(1) << class) > HEAP_END) {
        return NULL;
    }
    heap->top = start + (UINT64_C(1) << class);
    return (char *) cluster + start;
}

void *heap_alloc(size_t size)
{
    struct heap *heap = &cluster->heap;
    if (size > HEAP_END) {
        return NULL;
    }
    unsigned class = size_class(size);
    lock(&heap->lock);
    ref_t *block = list_item(heap->free_blocks[class]);
    if (block) {
        heap->free_blocks[class] = *block;
        *block = 0;
    } else {
        block = take_fresh(heap, class);
    }
    unlock(&heap->lock);
    return block;
}

void heap_free(void *block, size_t size)
{
    struct heap *heap = &cluster->heap;
    if (!block) {
        return;
    }
    unsigned class = size_class(size);
    /* A raw system call, since MPI libraries hook madvise(). */
    if (class < PAGED_CLASS || syscall(SYS_madvise, block, (size_t) 1 << class, MADV_REMOVE) != 0) {
        memset(block, 0, size);
    }
    lock(&heap->lock);
    *(ref_t *) block = heap->free_blocks[class];
    heap->free_blocks[class] = ref_of(block);
    unlock(&heap->lock);
}

void list_add(ref_t *head, struct object *object)
{
    object->previous = 0;
    object->next = *head;
    if (*head) {
        ((struct object *) at(*head))->previous = ref_of(object);
    }
    *head = ref_of(object);
}

void list_remove(ref_t *head, struct object *object)
{
    if (*head == ref_of(object)) {
        *head = object->next;
    } else if (object->previous) {
        ((struct object *) at(object->previous))->next = object->next;
    }
    if (object->next) {
        ((struct object *) at(object->next))->previous = object->previous;
    }
}

bool table_init(struct table *table, unsigned index_bits)
{
    table->index_bits = index_bits;
    table->high_water = FIRST_SLOT;
    table->slots = ref_of(heap_alloc(sizeof(struct slot) << index_bits));
    return table->slots != 0;
}

bool table_insert(struct table *table, struct object *object, uint32_t *number)
{
    lock(&table->lock);
    uint32_t index = table->first_free;
    if (index) {
        table->first_free = table_slot(table, index)->object;
    } else if (table->high_water < (1U << table->index_bits) - 1) {
        index = table->high_water++;
    }
    unlock(&table->lock);
    if (!index) {
        return false;
    }
    struct slot *slot = table_slot(table, index);
    *number = (uint32_t) slot->generation++ << table->index_bits | index;
    slot->object = ref_of(object);
    slot->context = object->context;
    slot->number = *number;
    return true;
}

void table_remove(struct table *table, uint32_t number)
{
    struct slot *slot = table_slot(table, number);
    lock(&table->lock);
    if (number && slot->number == number) {
        slot->number = 0;
        slot->object = table->first_free;
        table->first_free = number & ((1U << table->index_bits) - 1);
    }
    unlock(&table->lock);
}
