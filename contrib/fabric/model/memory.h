/* Registered memory, and copying between the address spaces of any two processes. */
#ifndef FABRIC_MEMORY_H
#define FABRIC_MEMORY_H

#include <sys/uio.h>

#include "contrib/fabric/model/context.h"

struct region {
    struct object object;
    uint32_t key, pd, access;
    uint64_t iova, length;
    char *address;
    int64_t pinned;
};

/* Scattered bytes in the memory of one process. */
struct buffer {
    pid_t pid;
    int count;
    size_t length;
    struct iovec parts[MAX_SGE + 1];
};

/* `shape` gives everything but the key. Returns 0 or an errno value. */
int region_create(struct context *context, const struct region *shape, struct region **result);
void region_destroy(struct region *region);

static inline void buffer_init(struct buffer *buffer, pid_t pid)
{
    buffer->pid = pid;
    buffer->count = 0;
    buffer->length = 0;
}

static inline void buffer_append(struct buffer *buffer, void *address, size_t length)
{
    if (length) {
        buffer->parts[buffer->count++] = (struct iovec){address, length};
        buffer->length += length;
    }
}

static inline void buffer_of(struct buffer *buffer, void *address, size_t length)
{
    buffer_init(buffer, self_pid);
    buffer_append(buffer, address, length);
}

/* Appends a range if its key, domain, bounds and rights allow. Needs a lock of the context. */
static inline bool buffer_append_registered(struct buffer *buffer, const struct context *context,
                                            uint32_t pd, struct ibv_sge range, unsigned access)
{
    if (range.length == 0) {
        return true;
    }
    const struct region *region =
        table_find(&context_device(context)->regions, range.lkey, context);
    if (!region || region->pd != pd || (region->access & access) != access ||
        range.addr < region->iova || range.length > region->length ||
        range.addr - region->iova > region->length - range.length) {
        return false;
    }
    buffer_append(buffer, region->address + (range.addr - region->iova), range.length);
    return true;
}

void buffer_skip(struct buffer *buffer, size_t length);

enum copy_result {
    COPY_DONE,
    COPY_FAULT,
    COPY_PROCESS_GONE
};

/* Copies all of `from`, which `to` must be able to hold. The last byte lands last. */
enum copy_result buffer_copy(const struct buffer *to, const struct buffer *from);

/*
 * A requester announces a copy under the target's rx_lock. Whoever then takes away the QP or the
 * key awaits the copies that name it; the other number is 0. Finishing a copy takes no lock.
 */
void copy_announce(struct context *requester, int device, uint32_t qp_num, uint32_t key);
void copy_finish(struct context *requester);
void copy_await(int device, uint32_t qp_num, uint32_t key);

/* Like buffer_copy(), into memory that this process can address. */
static inline enum copy_result buffer_gather(void *to, const struct buffer *from)
{
    if (from->pid != self_pid) {
        struct buffer here;
        buffer_of(&here, to, from->length);
        return buffer_copy(&here, from);
    }
    for (int i = 0; i < from->count; i++) {
        to = mempcpy(to, from->parts[i].iov_base, from->parts[i].iov_len);
    }
    return COPY_DONE;
}

#endif
