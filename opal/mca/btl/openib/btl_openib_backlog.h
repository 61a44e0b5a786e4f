/* What could not be posted yet, for want of a link, a credit, room or a buffer. */
#ifndef BTL_OPENIB_BACKLOG_H
#define BTL_OPENIB_BACKLOG_H

#include "opal/mca/btl/openib/btl_openib_post.h"

/* Neither posts anything, so both are safe while completions are being handled. */
void openib_backlog_add(openib_peer_t *peer, struct openib_op *op);
void openib_backlog_take_back(struct openib_op *op);

/* Posts what can be posted now. */
void openib_backlog_pump(openib_peer_t *peer);
void openib_backlog_pump_all(void);

/* For a peer that has said goodbye, and so needs none of them. */
void openib_backlog_drop_messages(openib_peer_t *peer);

/* Messages up to this size may share a batch: 4 KiB and a header. */
#define OPENIB_BATCHED_MAX 4160

/* A registered batch for the lane, still empty. NULL if the lane is too small or no op is free. */
struct openib_op *openib_batch_create(unsigned lane, size_t first_length);

static inline size_t openib_batch_capacity(unsigned lane)
{
    size_t size = openib.layout.lanes[lane].size;
    return size < openib_module.btl_eager_limit ? size : openib_module.btl_eager_limit;
}

/* Returns where the message goes, or NULL if the batch is full. */
static inline uint8_t *openib_batch_append(struct openib_op *batch, uint8_t tag, size_t length)
{
    size_t space = openib_record_space(length);
    if (batch->length + space > openib_batch_capacity(batch->lane) ||
        batch->messages == UINT16_MAX) {
        return NULL;
    }
    struct openib_record *record =
        (struct openib_record *) (openib_op_payload(batch) + batch->length);
    *record = (struct openib_record){.length = htole32((uint32_t) length), .tag = tag};
    batch->length += (uint32_t) space;
    batch->messages++;
    return (uint8_t *) (record + 1);
}

#endif
