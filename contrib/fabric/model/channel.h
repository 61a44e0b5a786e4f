/*
 * A queue of events behind a descriptor that can be polled. The events are in shared memory; the
 * descriptor is a FIFO that holds one byte while there are any.
 */
#ifndef FABRIC_CHANNEL_H
#define FABRIC_CHANNEL_H

#include "contrib/fabric/model/cluster.h"

struct channel {
    struct object object;
    int fd; /* in the owning process */
    struct lock lock;
    ref_t first, last;
    bool rung;
};

struct event {
    ref_t next;
    uint32_t size; /* more than sizeof(struct event) when it heads a larger structure */
    ref_t subject;
    int type, status;
    void *user;
};

/* Returns NULL and sets errno on failure. */
struct channel *channel_create(struct context *context);
/* Leaves the descriptor to the owner. */
void channel_destroy(struct channel *channel);

struct event *event_create(size_t size, const struct object *subject, int type, int status);
void event_free(struct event *event);
void channel_push(struct channel *channel, struct event *event);
void channel_post(struct channel *channel, const struct object *subject, int type, int status);
/* Blocks unless the descriptor is non-blocking. Returns NULL and sets errno on failure. */
struct event *channel_take(struct channel *channel);
/* Takes out the unread events of `subject`, and queues them on `heir` unless that is NULL. */
void channel_withdraw(struct channel *channel, const struct object *subject, struct channel *heir);
/* Rings again where the process that should have rung died or had no descriptor left. */
void channel_repair(struct channel *channel);

#endif
