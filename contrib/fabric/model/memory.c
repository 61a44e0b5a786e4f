#include "contrib/fabric/model/memory.h"

#include <sys/param.h>

#define RELAY_SIZE         65536
#define COPY_POLL_INTERVAL (200 * MICROSECOND)

int region_create(struct context *context, const struct region *shape, struct region **result)
{
    if (!resource_charge(context, RESOURCE_MR, 1)) {
        return ENOMEM;
    }
    if (!resource_charge(context, RESOURCE_BYTES, shape->pinned)) {
        goto refund_region;
    }
    struct region *region = heap_alloc(sizeof(*region));
    if (!region) {
        goto refund_bytes;
    }
    *region = *shape;
    region->object.context = ref_of(context);
    if (!table_insert(&context_device(context)->regions, &region->object, &region->key)) {
        goto free_region;
    }
    object_adopt(&region->object, OBJECT_REGION);
    *result = region;
    return 0;

free_region:
    heap_free(region, sizeof(*region));
refund_bytes:
    resource_refund(context, RESOURCE_BYTES, shape->pinned);
refund_region:
    resource_refund(context, RESOURCE_MR, 1);
    return ENOMEM;
}

void region_destroy(struct region *region)
{
    struct context *context = object_context(&region->object);
    object_disown(&region->object, OBJECT_REGION);
    context_lock_both(context);
    table_remove(&context_device(context)->regions, region->key);
    context_unlock_both(context);
    copy_await(context->device, 0, region->key);
    resource_refund(context, RESOURCE_BYTES, region->pinned);
    resource_refund(context, RESOURCE_MR, 1);
    heap_free(region, sizeof(*region));
}

void buffer_skip(struct buffer *buffer, size_t length)
{
    int whole = 0;
    buffer->length -= length;
    while (whole < buffer->count && length >= buffer->parts[whole].iov_len) {
        length -= buffer->parts[whole++].iov_len;
    }
    buffer->count -= whole;
    memmove(buffer->parts, buffer->parts + whole, buffer->count * sizeof(buffer->parts[0]));
    if (buffer->count) {
        buffer->parts[0].iov_base = (char *) buffer->parts[0].iov_base + length;
        buffer->parts[0].iov_len -= length;
    }
}

/* The first `length` bytes of a buffer, so that the kernel pins no page beyond them. */
static int clip(struct iovec *parts, const struct buffer *buffer, size_t length)
{
    int count = 0;
    for (; length && count < buffer->count; count++) {
        parts[count].iov_base = buffer->parts[count].iov_base;
        parts[count].iov_len = MIN(length, buffer->parts[count].iov_len);
        length -= parts[count].iov_len;
    }
    return count;
}

/* One copy has no order inside it, and many programs poll the last byte: give that its own. */
static int split_last_byte(struct iovec *parts, int count)
{
    struct iovec *last = &parts[count - 1];
    if (last->iov_len < 2) {
        return count;
    }
    last->iov_len--;
    parts[count] = (struct iovec){(char *) last->iov_base + last->iov_len, 1};
    return count + 1;
}

static enum copy_result copy_directly(const struct buffer *to, const struct buffer *from,
                                      size_t length)
{
    struct iovec source[MAX_SGE + 2];
    struct iovec target[MAX_SGE + 2];
    int sources = clip(source, from, length);
    int targets = clip(target, to, length);
    int saved = errno;
    ssize_t copied;
    if (sources == 0) {
        return COPY_DONE;
    }
    if (from->pid == self_pid) {
        sources = split_last_byte(source, sources);
        copied = process_vm_writev(to->pid, source, sources, target, targets, 0);
    } else {
        copied = process_vm_readv(from->pid, target, targets, source, sources, 0);
    }
    bool gone = copied < 0 && errno == ESRCH;
    errno = saved;
    return copied == (ssize_t) length ? COPY_DONE : gone ? COPY_PROCESS_GONE : COPY_FAULT;
}

/* Only the engine copies between two other processes. */
static enum copy_result relay(struct buffer to, struct buffer from)
{
    static char bytes[RELAY_SIZE];
    struct buffer between;
    enum copy_result result = COPY_DONE;
    buffer_of(&between, bytes, sizeof(bytes));
    while (from.length && result == COPY_DONE) {
        size_t length = MIN(from.length, sizeof(bytes));
        result = copy_directly(&between, &from, length);
        if (result == COPY_DONE) {
            result = copy_directly(&to, &between, length);
        }
        buffer_skip(&to, length);
        buffer_skip(&from, length);
    }
    return result;
}

enum copy_result buffer_copy(const struct buffer *to, const struct buffer *from)
{
    if (to->pid != self_pid && from->pid != self_pid) {
        return relay(*to, *from);
    }
    return copy_directly(to, from, from->length);
}

void copy_announce(struct context *requester, int device, uint32_t qp_num, uint32_t key)
{
    struct copy_notice *notice = &requester->copy;
    cluster->devices[device].copies++;
    notice->pid = self_pid;
    notice->device = device;
    notice->qp_num = qp_num;
    notice->key = key;
    notice->serial++;
}

void copy_finish(struct context *requester)
{
    struct copy_notice *notice = &requester->copy;
    if (notice->serial % 2) {
        notice->serial++;
        cluster->devices[notice->device].copies--;
    }
}

void copy_await(int device, uint32_t qp_num, uint32_t key)
{
    int saved = errno;
    for (int i = 0; i < cluster->context_high_water && cluster->devices[device].copies; i++) {
        struct copy_notice *notice = &cluster->contexts[i].copy;
        uint32_t serial = notice->serial;
        if (serial % 2 && notice->device == device &&
            (notice->qp_num == qp_num || notice->key == key)) {
            while (notice->serial == serial && !process_is_gone(notice->pid)) {
                futex_sleep(&notice->serial, serial, COPY_POLL_INTERVAL);
            }
        }
    }
    errno = saved;
}
