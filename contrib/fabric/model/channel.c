#include "contrib/fabric/model/channel.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "contrib/fabric/model/context.h"

static void fifo_path(const struct channel *channel, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/channel.%x", cluster_dir, ref_of(channel));
}

/* Raw system calls here and below: a thread must not be cancelled while it holds shared locks. */
static int open_fifo(const struct channel *channel, int flags)
{
    char path[PATH_MAX];
    fifo_path(channel, path);
    return (int) syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | flags);
}

static void ring(const struct channel *channel)
{
    const struct context *owner = at(channel->object.context);
    bool ours = owner->pid == self_pid;
    int saved = errno;
    int fd = ours ? channel->fd : open_fifo(channel, O_NONBLOCK);
    if (fd < 0) {
        engine_schedule(&cluster->repair_deadline, 0);
    } else {
        syscall(SYS_write, fd, "", 1);
        if (!ours) {
            syscall(SYS_close, fd);
        }
    }
    errno = saved;
}

/* If the byte is gone, a reader has it and will find the queue empty. */
static void silence(struct channel *channel)
{
    char byte;
    int fd = open_fifo(channel, O_NONBLOCK);
    if (fd >= 0) {
        channel->rung = syscall(SYS_read, fd, &byte, 1) != 1;
        syscall(SYS_close, fd);
    }
}

struct channel *channel_create(struct context *context)
{
    char path[PATH_MAX];
    struct channel *channel = object_create(context, sizeof(*channel));
    if (!channel) {
        errno = ENOMEM;
        return NULL;
    }
    fifo_path(channel, path);
    channel->fd = mkfifo(path, 0600) == 0 ? open_fifo(channel, 0) : -1;
    if (channel->fd < 0) {
        int error = errno;
        unlink(path);
        heap_free(channel, sizeof(*channel));
        errno = error;
        return NULL;
    }
    object_adopt(&channel->object, OBJECT_CHANNEL);
    return channel;
}

void channel_destroy(struct channel *channel)
{
    char path[PATH_MAX];
    object_disown(&channel->object, OBJECT_CHANNEL);
    fifo_path(channel, path);
    unlink(path);
    while (channel->first) {
        struct event *event = at(channel->first);
        channel->first = event->next;
        event_free(event);
    }
    heap_free(channel, sizeof(*channel));
}

struct event *event_create(size_t size, const struct object *subject, int type, int status)
{
    struct event *event = heap_alloc(size);
    if (event) {
        *event = (struct event){.size = size,
                                .subject = ref_of(subject),
                                .type = type,
                                .status = status,
                                .user = subject ? subject->user : NULL};
    }
    return event;
}

void event_free(struct event *event)
{
    heap_free(event, event->size);
}

static void append(ref_t *first, ref_t *last, struct event *event)
{
    event->next = 0;
    *(*first ? &((struct event *) at(*last))->next : first) = ref_of(event);
    *last = ref_of(event);
}

/* Rings after unlocking, since the reader often runs at once, on this very core. */
static void unlock_and_ring(struct channel *channel)
{
    bool needed = channel->first && !channel->rung;
    channel->rung |= needed;
    unlock(&channel->lock);
    if (needed) {
        ring(channel);
    }
}

void channel_push(struct channel *channel, struct event *event)
{
    lock(&channel->lock);
    append(&channel->first, &channel->last, event);
    unlock_and_ring(channel);
}

void channel_post(struct channel *channel, const struct object *subject, int type, int status)
{
    struct event *event = event_create(sizeof(*event), subject, type, status);
    if (event) {
        channel_push(channel, event);
    }
}

struct event *channel_take(struct channel *channel)
{
    struct event *event = NULL;
    while (!event) {
        char bytes[8];
        if (read(channel->fd, bytes, sizeof(bytes)) <= 0) {
            return NULL;
        }
        lock(&channel->lock);
        channel->rung = false;
        event = list_item(channel->first);
        if (event) {
            channel->first = event->next;
            if (event->subject) {
                ((struct object *) at(event->subject))->events_delivered++;
            }
        }
        unlock_and_ring(channel);
    }
    return event;
}

void channel_withdraw(struct channel *channel, const struct object *subject, struct channel *heir)
{
    ref_t first_taken = 0;
    ref_t last_taken = 0;

    lock(&channel->lock);
    ref_t next = channel->first;
    channel->first = 0;
    while (next) {
        struct event *event = at(next);
        next = event->next;
        if (event->subject == ref_of(subject)) {
            append(&first_taken, &last_taken, event);
        } else {
            append(&channel->first, &channel->last, event);
        }
    }
    if (!channel->first && channel->rung) {
        silence(channel);
    }
    unlock(&channel->lock);

    while (first_taken) {
        struct event *event = at(first_taken);
        first_taken = event->next;
        if (heir) {
            channel_push(heir, event);
        } else {
            event_free(event);
        }
    }
}

void channel_repair(struct channel *channel)
{
    int queued = 0;
    int fd = channel->first ? open_fifo(channel, O_NONBLOCK) : -1;
    if (fd >= 0) {
        if (ioctl(fd, FIONREAD, &queued) == 0 && queued == 0) {
            syscall(SYS_write, fd, "", 1);
        }
        syscall(SYS_close, fd);
    }
}
