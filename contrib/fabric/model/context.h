/* What a process holds of a device, and how it is taken back when the process ends. */
#ifndef FABRIC_CONTEXT_H
#define FABRIC_CONTEXT_H

#include "contrib/fabric/model/heap.h"

#define DEVICE_PID ((pid_t) -1)

/* `device` may be NO_DEVICE, for the connection manager. Returns NULL when all slots are taken. */
struct context *context_open(int device, pid_t pid);
/* Destroys whatever the context still owns, as the kernel does. */
void context_close(struct context *context);
void context_raise(struct context *context, const struct object *subject, enum ibv_event_type type);
void context_repair_channels(struct context *context);

/* Fails when the device's limit would be passed. */
bool resource_charge(struct context *context, enum resource kind, int64_t amount);
void resource_refund(struct context *context, enum resource kind, int64_t amount);

void *object_create(struct context *context, size_t size);
void object_adopt(struct object *object, enum object_kind kind);
void object_disown(struct object *object, enum object_kind kind);
/* Drops the object's unread asynchronous events; returns how many events were read. */
uint32_t object_silence(struct object *object);

void traffic_add(struct traffic *sum, const struct traffic *part);

static inline struct context *object_context(const struct object *object)
{
    return at(object->context);
}

static inline void context_lock_both(struct context *context)
{
    lock(&context->tx_lock);
    lock(&context->rx_lock);
}

static inline void context_unlock_both(struct context *context)
{
    unlock(&context->rx_lock);
    unlock(&context->tx_lock);
}

#endif
