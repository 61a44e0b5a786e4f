#include "contrib/fabric/model/receive.h"

#include <sys/param.h>

struct receive {
    _Atomic uint32_t stamp; /* its position plus one, once it is posted */
    uint32_t sge_count;
    uint64_t wr_id;
    struct ibv_sge sges[];
};

static size_t ring_size(const struct receive_queue *queue)
{
    return ((size_t) queue->mask + 1) * queue->stride;
}

static struct receive *receive_at(const struct receive_queue *queue, uint32_t position)
{
    return (void *) ((char *) at(queue->ring) + (size_t) (position & queue->mask) * queue->stride);
}

static struct receive *posted_receive(const struct receive_queue *queue, uint32_t position)
{
    struct receive *receive = receive_at(queue, position);
    return receive->stamp == position + 1 ? receive : NULL;
}

struct receive_queue *receive_queue_create(struct context *context, uint32_t pd, uint32_t max_wr,
                                           uint32_t max_sge)
{
    struct receive_queue *queue = object_create(context, sizeof(*queue));
    if (!queue) {
        return NULL;
    }
    queue->pd = pd;
    queue->max_wr = max_wr;
    queue->max_sge = max_sge;
    queue->mask = power_of_two_above(max_wr) - 1;
    queue->stride = sizeof(struct receive) + max_sge * sizeof(struct ibv_sge);
    queue->ring = ref_of(heap_alloc(ring_size(queue)));
    if (!queue->ring) {
        heap_free(queue, sizeof(*queue));
        return NULL;
    }
    return queue;
}

void receive_queue_free(struct receive_queue *queue)
{
    heap_free(at(queue->ring), ring_size(queue));
    heap_free(queue, sizeof(*queue));
}

static int post_one(struct receive_queue *queue, const struct ibv_recv_wr *request)
{
    uint32_t position = queue->posted;
    if (position - queue->reaped >= queue->max_wr) {
        return ENOMEM;
    }
    if ((unsigned) request->num_sge > queue->max_sge) {
        return EINVAL;
    }
    struct receive *receive = receive_at(queue, position);
    receive->wr_id = request->wr_id;
    receive->sge_count = request->num_sge;
    for (int i = 0; i < request->num_sge; i++) {
        receive->sges[i] = request->sg_list[i];
    }
    atomic_store_explicit(&receive->stamp, position + 1, memory_order_release);
    atomic_store_explicit(&queue->posted, position + 1, memory_order_relaxed);
    return 0;
}

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *request,
                       struct ibv_recv_wr **refused)
{
    int error = 0;
    lock(&queue->post_lock);
    while (request && !(error = post_one(queue, request))) {
        request = request->next;
    }
    unlock(&queue->post_lock);
    if (error) {
        *refused = request;
    }
    return error;
}

bool receive_queue_is_empty(const struct receive_queue *queue)
{
    return !posted_receive(queue, queue->consumed);
}

/* Remembers how far it saw, since every look ahead takes a cache line from the owner. */
static bool is_below_limit(struct receive_queue *queue)
{
    if ((int32_t) (queue->known_posted - queue->consumed) >= (int32_t) queue->limit) {
        return false;
    }
    queue->known_posted = atomic_load_explicit(&queue->posted, memory_order_relaxed);
    return !posted_receive(queue, queue->consumed + queue->limit - 1);
}

static void consume(struct receive_queue *queue)
{
    queue->consumed++;
    __builtin_prefetch(receive_at(queue, queue->consumed + 1));
    if (queue->limit && is_below_limit(queue)) {
        queue->limit = 0;
        context_raise(object_context(&queue->object), &queue->object, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}

/* Like an adapter, this checks only as much of the buffer as the message needs. */
static enum delivery find_buffer(const struct receive_queue *queue, const struct receive *receive,
                                 size_t length, struct buffer *buffer)
{
    const struct context *context = object_context(&queue->object);
    buffer_init(buffer, context->pid);
    for (uint32_t i = 0; i < receive->sge_count && buffer->length < length; i++) {
        struct ibv_sge range = receive->sges[i];
        range.length = MIN(range.length, length - buffer->length);
        if (!buffer_append_registered(buffer, context, queue->pd, range, IBV_ACCESS_LOCAL_WRITE)) {
            return DELIVERY_BAD_BUFFER;
        }
    }
    return buffer->length < length ? DELIVERY_TOO_LONG : DELIVERED;
}

static enum delivery place_payload(struct buffer *buffer, struct cq *cq, struct completion *entry,
                                   const struct arrival *arrival)
{
    if (arrival->gap) {
        buffer_skip(buffer, arrival->gap);
    }
    char *room = NULL;
    if (buffer->count == 1) {
        room = cq_carry(cq, entry, buffer->parts[0].iov_base, buffer->length);
    }
    switch (room ? buffer_gather(room, arrival->payload) : buffer_copy(buffer, arrival->payload)) {
    case COPY_DONE:
        return DELIVERED;
    case COPY_PROCESS_GONE:
        return DELIVERY_PROCESS_GONE;
    default:
        return DELIVERY_BAD_BUFFER;
    }
}

static void describe(struct completion *entry, const struct arrival *arrival)
{
    entry->opcode = arrival->payload ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    entry->byte_len = arrival->length;
    entry->imm_data = arrival->imm_data;
    entry->src_qp = arrival->src_qp;
    entry->flags = arrival->flags;
    entry->slid = arrival->slid;
    entry->sl = arrival->sl;
    entry->pkey_index = arrival->pkey_index;
}

enum delivery receive_queue_deliver(struct receive_queue *queue, struct cq *cq,
                                    const struct arrival *arrival)
{
    const struct receive *receive = posted_receive(queue, queue->consumed);
    if (!receive) {
        return DELIVERY_NO_RECEIVE;
    }
    struct buffer buffer;
    enum delivery result =
        find_buffer(queue, receive, arrival->payload ? arrival->length : 0, &buffer);
    struct completion *entry = cq_begin_receive(cq);
    if (!entry) {
        return DELIVERY_CQ_OVERRUN;
    }
    if (result == DELIVERED && arrival->payload) {
        result = place_payload(&buffer, cq, entry, arrival);
    }
    if (result == DELIVERY_PROCESS_GONE) {
        return result;
    }
    entry->wr_id = receive->wr_id;
    entry->qp_num = arrival->qp_num;
    entry->queue = ref_of(queue);
    if (result == DELIVERED) {
        describe(entry, arrival);
    } else {
        entry->status = result == DELIVERY_TOO_LONG ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR;
    }
    consume(queue);
    cq_commit_receive(cq, entry, arrival->solicited);
    return result;
}

void receive_queue_flush(struct receive_queue *queue, struct cq *cq, uint32_t qp_num)
{
    const struct receive *receive;
    while ((receive = posted_receive(queue, queue->consumed))) {
        struct completion *entry = cq ? cq_begin_receive(cq) : NULL;
        queue->consumed++;
        if (!entry) {
            queue->reaped++;
            continue;
        }
        /* The opcode of a failed completion is undefined, so it is left misleading. */
        entry->wr_id = receive->wr_id;
        entry->qp_num = qp_num;
        entry->queue = ref_of(queue);
        entry->status = IBV_WC_WR_FLUSH_ERR;
        cq_commit_receive(cq, entry, false);
    }
}

bool srq_register(struct receive_queue *queue)
{
    struct context *context = object_context(&queue->object);
    if (!resource_charge(context, RESOURCE_SRQ, 1)) {
        return false;
    }
    if (!table_insert(&context_device(context)->srqs, &queue->object, &queue->number)) {
        resource_refund(context, RESOURCE_SRQ, 1);
        return false;
    }
    object_adopt(&queue->object, OBJECT_SRQ);
    return true;
}

uint32_t srq_destroy(struct receive_queue *queue)
{
    struct context *context = object_context(&queue->object);
    object_disown(&queue->object, OBJECT_SRQ);
    lock(&context->rx_lock);
    table_remove(&context_device(context)->srqs, queue->number);
    unlock(&context->rx_lock);
    if (queue->xrc_cq) {
        cq_clean(at(queue->xrc_cq), ref_of(queue), 0);
    }
    uint32_t delivered = object_silence(&queue->object);
    resource_refund(context, RESOURCE_SRQ, 1);
    receive_queue_free(queue);
    return delivered;
}
