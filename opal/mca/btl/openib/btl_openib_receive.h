/* Arriving messages: each is taken once, in its stream's order, whichever link brought it. */
#ifndef BTL_OPENIB_RECEIVE_H
#define BTL_OPENIB_RECEIVE_H

#include "opal/mca/btl/openib/btl_openib_link.h"

/* What is not simply the next of Open MPI's messages. */
void openib_receive_unusual(struct openib_link *link, struct openib_buffer *buffer);

/* Called now and then for a link that keeps receiving. */
void openib_receive_review(struct openib_link *link);

void openib_receive_malformed(const openib_peer_t *peer);

/* Frees what was never delivered. */
void openib_receive_discard_all(void);

static inline uint8_t openib_buffer_tag(const struct openib_buffer *buffer)
{
    return (uint8_t) le32toh(buffer->header->route);
}

static inline void openib_receive_on(struct openib_link *link, struct openib_buffer *buffer)
{
    struct openib_stream *stream = link->stream;
    buffer->link = link;
    link->arrived++;
    link->unconsumed++;
    if (link->credited) {
        link->credited->one_way = false;
        openib_link_learn_credit(link->credited, le16toh(buffer->header->credit));
    }
    if (OPAL_LIKELY(le16toh(buffer->header->sequence) == stream->expected &&
                    openib_buffer_tag(buffer) >= OPENIB_TAG_BATCH &&
                    kit_list_empty(&stream->early))) {
        stream->expected++;
        kit_list_push_back(&openib.inbox, &buffer->node);
    } else {
        openib_receive_unusual(link, buffer);
    }
}

/* The message has been dealt with: its buffer and its credit go back. */
static inline void openib_receive_consumed(struct openib_buffer *buffer)
{
    struct openib_link *link = buffer->link;
    link->unconsumed--;
    if (OPAL_LIKELY(buffer->rq != NULL)) {
        openib_rq_recycle(buffer);
    } else {
        free(buffer);
    }
    if (OPAL_UNLIKELY(link->withheld > 0)) {
        link->withheld--;
    } else if (OPAL_LIKELY(link->state < OPENIB_LINK_ENDED)) {
        link->rq->spare--;
        openib_link_grant(link, 1);
    }
    if (OPAL_UNLIKELY(--link->until_review == 0)) {
        openib_receive_review(link);
    }
}

#endif
