#include "opal/mca/btl/openib/btl_openib_send.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_backlog.h"
#include "opal/mca/btl/openib/btl_openib_completion.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_service.h"

/* Messages that a burst sends one by one before it is batched. */
#define BURST_THRESHOLD 4

/* A longer batch would keep the receiver idle while it fills. */
#define LONGEST_BATCH 32

/* After a burst of this many messages, the next is expected to be as long. */
#define LONG_BURST 16

/* The link on which a message can go this instant, or NULL. */
static inline struct openib_link *open_link(const openib_peer_t *peer, unsigned lane)
{
    struct openib_link *link = peer->streams[lane].link;
    return OPAL_LIKELY(link && kit_list_empty(&peer->backlog) && openib_link_credits(link) > 0 &&
                       openib_link_has_room(link))
               ? link
               : NULL;
}

/* A run of sends makes no progress call, so completions that would free the way may be waiting. */
static struct openib_link *clear_the_way(openib_peer_t *peer, unsigned lane)
{
    if (peer->batch) {
        openib_backlog_pump(peer);
    }
    if (!open_link(peer, lane) && peer->streams[lane].link && kit_list_empty(&peer->backlog)) {
        openib_drain();
        if (!kit_list_empty(&openib.waiting)) {
            openib_backlog_pump_all();
        }
    }
    return open_link(peer, lane);
}

static inline struct openib_link *link_for(openib_peer_t *peer, unsigned lane)
{
    struct openib_link *link = open_link(peer, lane);
    return OPAL_LIKELY(link != NULL) ? link : clear_the_way(peer, lane);
}

mca_btl_base_descriptor_t *openib_alloc(mca_btl_base_module_t *module, openib_peer_t *peer,
                                        uint8_t order, size_t size, uint32_t flags)
{
    (void) module;
    (void) order;
    if (size > openib_layout_largest(&openib.layout)) {
        return NULL;
    }
    /* What must wait does so on the heap, so a stalled peer holds none of the shared buffers. */
    openib_enter();
    struct openib_op *op = peer && link_for(peer, openib_layout_lane(&openib.layout, size))
                               ? openib_op_registered(size)
                               : NULL;
    op = op ? op : openib_op_on_heap(OPENIB_OP_MESSAGE, size);
    if (!op) {
        openib_fail_resources("allocating a message: out of memory");
    }
    openib_leave();
    if (!op) {
        return NULL;
    }
    op->segment = (mca_btl_base_segment_t){.seg_addr.pval = openib_op_payload(op), .seg_len = size};
    op->descriptor.des_segments = &op->segment;
    op->descriptor.des_segment_count = 1;
    op->descriptor.des_cbfunc = NULL;
    op->descriptor.des_flags = flags;
    op->descriptor.order = MCA_BTL_NO_ORDER;
    return &op->descriptor;
}

int openib_free(mca_btl_base_module_t *module, mca_btl_base_descriptor_t *descriptor)
{
    (void) module;
    openib_enter();
    openib_op_release(kit_container_of(descriptor, struct openib_op, descriptor));
    openib_leave();
    return OPAL_SUCCESS;
}

static size_t pack(opal_convertor_t *convertor, void *to, size_t size)
{
    struct iovec space = {.iov_base = to, .iov_len = size};
    uint32_t count = 1;
    opal_convertor_pack(convertor, &space, &count, &size);
    return size;
}

mca_btl_base_descriptor_t *openib_prepare_src(mca_btl_base_module_t *module, openib_peer_t *peer,
                                              opal_convertor_t *convertor, uint8_t order,
                                              size_t reserve, size_t *size, uint32_t flags)
{
    size_t largest = openib_layout_largest(&openib.layout);
    size_t wanted = MIN(*size, largest - MIN(reserve, largest));
    mca_btl_base_descriptor_t *descriptor =
        openib_alloc(module, peer, order, reserve + wanted, flags);
    if (descriptor) {
        mca_btl_base_segment_t *segment = descriptor->des_segments;
        *size = wanted ? pack(convertor, (uint8_t *) segment->seg_addr.pval + reserve, wanted) : 0;
        segment->seg_len = reserve + *size;
    }
    return descriptor;
}

int openib_send(mca_btl_base_module_t *module, openib_peer_t *peer,
                mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    (void) module;
    struct openib_op *op = kit_container_of(descriptor, struct openib_op, descriptor);
    op->length = (uint32_t) op->segment.seg_len;
    op->lane = (uint8_t) openib_layout_lane(&openib.layout, op->length);
    op->tag = tag;
    op->peer = peer;
    uint32_t terms = descriptor->des_flags &
                     (MCA_BTL_DES_FLAGS_BTL_OWNERSHIP | MCA_BTL_DES_SEND_ALWAYS_CALLBACK);

    openib_enter();
    struct openib_link *link = op->pool ? link_for(peer, op->lane) : NULL;
    bool done = link && terms == MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    if (!done) {
        op->flags |= OPENIB_OP_NOTIFY | OPENIB_OP_URGENT;
    }
    if (link) {
        openib_post_message(link, op);
    } else {
        openib_backlog_add(peer, op);
        openib_backlog_pump(peer);
    }
    openib_leave();
    return done;
}

/* What sendi is asked to send. */
struct parts {
    const void *header;
    size_t header_size;
    opal_convertor_t *convertor; /* not even initialised if there is no payload */
    size_t payload_size;
    uint8_t tag;
};

/* ob1's header and a word of payload are too short to be worth a call. */
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t size)
{
    if (size >= 8 && size <= 16) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else {
        memcpy(to, from, size);
    }
}

static inline void copy_parts(uint8_t *to, const struct parts *parts)
{
    copy_bytes(to, parts->header, parts->header_size);
    if (parts->payload_size == 0) {
        return;
    }
    if (OPAL_LIKELY(!opal_convertor_need_buffers(parts->convertor))) {
        void *payload;
        opal_convertor_get_current_pointer(parts->convertor, &payload);
        copy_bytes(to + parts->header_size, payload, parts->payload_size);
    } else {
        pack(parts->convertor, to + parts->header_size, parts->payload_size);
    }
}

static inline bool join_batch(openib_peer_t *peer, const struct parts *parts, size_t size)
{
    uint8_t *place =
        size <= OPENIB_BATCHED_MAX ? openib_batch_append(peer->batch, parts->tag, size) : NULL;
    if (!place) {
        return false;
    }
    copy_parts(place, parts);
    peer->burst++;
    if (--peer->batch_room == 0) {
        openib_backlog_pump(peer);
    }
    return true;
}

/* The batch leaves when it is full or at the next progress call. If the application goes away to
 * compute instead, the service thread sends it. */
static bool start_batch(openib_peer_t *peer, unsigned lane, size_t size)
{
    struct openib_op *batch = openib_batch_create(lane, size);
    if (!batch) {
        return false;
    }
    openib_backlog_add(peer, batch);
    peer->batch = batch;
    peer->batch_room = MIN(MAX(peer->burst, peer->last_burst), LONGEST_BATCH);
    openib_service_watch(OPENIB_WATCH_BATCH);
    return true;
}

/* Counts the sends to a peer between two progress calls. The first is never held back. */
static inline bool is_bursting(openib_peer_t *peer)
{
    if (peer->burst_epoch != openib_progress_calls()) {
        peer->burst_epoch = openib_progress_calls();
        peer->last_burst = peer->burst;
        peer->burst = 0;
        return false;
    }
    return openib.batching && peer->burst >= (peer->last_burst >= LONG_BURST ? 1 : BURST_THRESHOLD);
}

static inline bool send_now(openib_peer_t *peer, const struct parts *parts, size_t size)
{
    if (peer->batch && join_batch(peer, parts, size)) {
        return true;
    }
    unsigned lane = openib_layout_lane(&openib.layout, size);
    struct openib_link *link = link_for(peer, lane);
    if (OPAL_UNLIKELY(!link)) {
        return false;
    }
    if (is_bursting(peer) && size <= OPENIB_BATCHED_MAX && start_batch(peer, lane, size)) {
        return join_batch(peer, parts, size);
    }
    struct openib_op *op = openib_op_registered(size);
    if (OPAL_UNLIKELY(!op)) {
        return false;
    }
    copy_parts(openib_op_payload(op), parts);
    op->tag = parts->tag;
    op->lane = (uint8_t) lane;
    peer->burst++;
    openib_post_message(link, op);
    return true;
}

int openib_sendi(mca_btl_base_module_t *module, openib_peer_t *peer, opal_convertor_t *convertor,
                 void *header, size_t header_size, size_t payload_size, uint8_t order,
                 uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor)
{
    struct parts parts = {header, header_size, convertor, payload_size, tag};
    size_t size = header_size + payload_size;
    if (OPAL_LIKELY(size <= openib_module.btl_eager_limit)) {
        openib_enter();
        bool sent = send_now(peer, &parts, size);
        openib_leave();
        if (OPAL_LIKELY(sent)) {
            return OPAL_SUCCESS;
        }
    }
    if (descriptor) {
        *descriptor = openib_alloc(module, peer, order, size, flags);
    }
    return OPAL_ERR_RESOURCE_BUSY;
}
