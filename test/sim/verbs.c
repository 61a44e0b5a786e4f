/* Devices and the objects on them. */
#include "test/sim/verbs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "opal/mca/common/kit/hash.h"
#include "test/sim/node.h"

struct model_mr {
    struct ibv_mr verbs;
    unsigned access;
};

/* QPs, SRQs and memory keys share one series of numbers, and none is used twice. */
static struct kit_hash objects[3];
static uint32_t last_number;
enum {
    QPS,
    SRQS,
    MRS
};

static uint32_t enlist(int kind, void *object)
{
    last_number++;
    REQUIRE(kit_hash_put(&objects[kind], &last_number, sizeof(last_number), object) == 0,
            "no memory");
    return last_number;
}

static void *find(int kind, uint32_t number)
{
    return kit_hash_get(&objects[kind], &number, sizeof(number));
}

static void delist(int kind, uint32_t number)
{
    kit_hash_remove(&objects[kind], &number, sizeof(number));
}

void verbs_reset(void)
{
    for (int kind = QPS; kind <= MRS; kind++) {
        kit_hash_clear(&objects[kind]);
    }
    last_number = 0;
}

struct model_qp *verbs_find_qp(uint32_t number)
{
    return find(QPS, number);
}

struct model_srq *verbs_find_srq(uint32_t number)
{
    return find(SRQS, number);
}

void *fifo_at(const struct fifo *fifo, size_t index)
{
    return fifo->items + ((fifo->first + index) & (fifo->capacity - 1)) * fifo->item_size;
}

void *fifo_push(struct fifo *fifo)
{
    if (fifo->count == fifo->capacity) {
        struct fifo larger = {.item_size = fifo->item_size,
                              .capacity = fifo->capacity ? 2 * fifo->capacity : 4};
        larger.items = allocate(larger.capacity * larger.item_size);
        for (; larger.count < fifo->count; larger.count++) {
            memcpy(fifo_at(&larger, larger.count), fifo_at(fifo, larger.count), fifo->item_size);
        }
        free(fifo->items);
        *fifo = larger;
    }
    return fifo_at(fifo, fifo->count++);
}

void *fifo_pop(struct fifo *fifo)
{
    if (fifo->count == 0) {
        return NULL;
    }
    void *item = fifo_at(fifo, 0);
    fifo->first++;
    fifo->count--;
    return item;
}

bool verbs_must_fail(struct node *node)
{
    if (node->doomed_verb == 0 || --node->doomed_verb > 0) {
        return false;
    }
    world_log("rank %u: a verb fails", node->index);
    errno = EIO;
    return true;
}

static void *create(struct ibv_context *context, size_t size)
{
    model_device_of(context)->objects++;
    return allocate(size);
}

static int destroy(struct ibv_context *context, void *object)
{
    model_device_of(context)->objects--;
    free(object);
    return 0;
}

/* Memory */

struct ibv_mr *(ibv_reg_mr) (struct ibv_pd *pd, void *addr, size_t length, int access)
{
    struct node *node = model_device_of(pd->context)->node;
    if (world.site.memlock_binds && node->locked + length > world.site.config.memlock_limit) {
        errno = ENOMEM;
        return NULL;
    }
    if (verbs_must_fail(node)) {
        return NULL;
    }
    struct model_mr *mr = create(pd->context, sizeof(*mr));
    uint32_t key = enlist(MRS, mr);
    mr->verbs = (struct ibv_mr){
        .context = pd->context, .addr = addr, .length = length, .lkey = key, .rkey = key};
    mr->access = (unsigned) access;
    node->locked += length;
    node->most_locked = MAX(node->most_locked, node->locked);
    return &mr->verbs;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    model_device_of(mr->context)->node->locked -= mr->length;
    delist(MRS, mr->lkey);
    return destroy(mr->context, mr);
}

void *verbs_translate(const struct model_device *device, uint32_t key, uint64_t address,
                      size_t size, unsigned access)
{
    const struct model_mr *mr = find(MRS, key);
    bool opens = mr && mr->verbs.context == &device->verbs.context &&
                 (mr->access & access) == access && address >= (uintptr_t) mr->verbs.addr &&
                 address + size <= (uintptr_t) mr->verbs.addr + mr->verbs.length;
    return opens ? (void *) (uintptr_t) address : NULL;
}

/* Completions and events */

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct ibv_comp_channel *channel = create(context, sizeof(*channel));
    *channel = (struct ibv_comp_channel){.context = context, .fd = -1};
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    return destroy(channel->context, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    (void) channel, (void) comp_vector;
    struct model_device *device = model_device_of(context);
    if (verbs_must_fail(device->node)) {
        return NULL;
    }
    device->cq = create(context, sizeof(*device->cq));
    device->cq->verbs = (struct ibv_cq){.context = context,
                                        .cq_context = cq_context,
                                        .cqe = (int) driver_grant((uint32_t) cqe + 1) - 1};
    device->cq->completions.item_size = sizeof(struct ibv_wc);
    return &device->cq->verbs;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    if (!world.site.resizes_cqs) {
        return EOPNOTSUPP;
    }
    REQUIRE(cqe <= world.site.device.max_cqe, "a resize that must fail would ruin the CQ");
    cq->cqe = (int) driver_grant((uint32_t) cqe + 1) - 1;
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(((struct model_cq *) cq)->completions.items);
    model_device_of(cq->context)->cq = NULL;
    return destroy(cq->context, cq);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    int count = 0;
    for (const struct ibv_wc *next;
         count < most && (next = fifo_pop(&((struct model_cq *) cq)->completions));) {
        completions[count++] = *next;
    }
    return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    if (solicited_only && world.site.arms_only_for_all) {
        return EOPNOTSUPP;
    }
    struct model_cq *model = (struct model_cq *) cq;
    bool stays_for_all = model->armed && model->armed_for_all && !world.site.last_arming_wins;
    model->armed_for_all = !solicited_only || stays_for_all;
    model->armed = true;
    return 0;
}

void verbs_complete(struct model_device *device, struct ibv_wc completion, bool solicited)
{
    struct model_cq *cq = device->cq;
    REQUIRE(cq->completions.count < (size_t) cq->verbs.cqe, "rank %u's CQ overruns",
            device->node->index);
    *(struct ibv_wc *) fifo_push(&cq->completions) = completion;
    if (cq->armed && (solicited || cq->armed_for_all || completion.status != IBV_WC_SUCCESS)) {
        cq->armed = false;
        cq->has_event = true;
        node_wake(device->node, VERBENA_EVENT_CQ(device->index));
    }
    node_poll_soon(device->node);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct model_cq *ours = model_device_of(channel->context)->cq;
    if (!ours || !ours->has_event) {
        return -1;
    }
    ours->has_event = false;
    *cq = &ours->verbs;
    *cq_context = ours->verbs.cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    (void) cq, (void) nevents;
}

void verbs_raise_event(struct model_device *device, struct ibv_async_event event)
{
    *(struct ibv_async_event *) fifo_push(&device->async_events) = event;
    node_wake(device->node, VERBENA_EVENT_ASYNC(device->index));
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    const struct ibv_async_event *next = fifo_pop(&model_device_of(context)->async_events);
    if (next) {
        *event = *next;
    }
    return next ? 0 : -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    (void) event;
}

/* Shared receive queues */

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    if (verbs_must_fail(model_device_of(pd->context)->node)) {
        return NULL;
    }
    struct model_srq *srq = create(pd->context, sizeof(*srq));
    srq->verbs.context = pd->context;
    srq->receives.item_size = sizeof(struct posted_receive);
    REQUIRE(srq_init_attr->attr.max_wr <= (uint32_t) world.site.device.max_srq_wr,
            "an SRQ is too deep");
    srq->capacity = srq_init_attr->attr.max_wr = driver_grant(srq_init_attr->attr.max_wr + 1) - 1;
    srq->number = enlist(SRQS, srq);
    return &srq->verbs;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    (void) context;
    return ibv_create_srq(attr->pd, &(struct ibv_srq_init_attr){.attr = attr->attr});
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
    *number = ((struct model_srq *) srq)->number;
    return 0;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    (void) srq_attr_mask;
    ((struct model_srq *) srq)->limit = srq_attr->srq_limit;
    return 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    struct model_srq *ours = (struct model_srq *) srq;
    delist(SRQS, ours->number);
    free(ours->receives.items);
    return destroy(srq->context, srq);
}

/* Queue pairs */

static struct ibv_qp *add_handle(struct ibv_context *context, struct model_qp *qp)
{
    struct qp_handle *handle = create(context, sizeof(*handle));
    handle->verbs = (struct ibv_qp){.context = context, .qp_num = qp->number, .qp_type = qp->type};
    handle->qp = qp;
    qp->handles++;
    kit_list_push_back(&model_device_of(context)->qps, &handle->node);
    return &handle->verbs;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
    struct model_device *device = model_device_of(context);
    if (init->cap.max_inline_data > world.site.max_inline || verbs_must_fail(device->node)) {
        errno = EINVAL;
        return NULL;
    }
    struct model_qp *qp = allocate(sizeof(*qp));
    qp->number = enlist(QPS, qp);
    qp->type = init->qp_type;
    qp->host = device->node->host;
    REQUIRE(MAX(init->cap.max_send_wr, init->cap.max_recv_wr) <=
                (uint32_t) world.site.device.max_qp_wr,
            "rank %u asks for a queue that some drivers cut in silence", device->node->index);
    init->cap.max_send_wr = driver_grant(init->cap.max_send_wr);
    init->cap.max_recv_wr = driver_grant(init->cap.max_recv_wr);
    qp->cap = init->cap;
    qp->srq = (struct model_srq *) init->srq;
    qp->receives.item_size = sizeof(struct posted_receive);
    qp->sends.item_size = sizeof(struct posted_send);
    kit_timer_init(&qp->timer, transport_run);
    struct ibv_qp *verbs = add_handle(context, qp);
    if (qp->type != IBV_QPT_XRC_RECV) {
        qp->device = device;
        qp->verbs = verbs;
    }
    return verbs;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    return create_qp_ex(pd->context, &(struct ibv_qp_init_attr_ex){.qp_type = qp_init_attr->qp_type,
                                                                   .srq = qp_init_attr->srq,
                                                                   .cap = qp_init_attr->cap});
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
    struct model_qp *qp = verbs_find_qp(attr->qp_num);
    if (!qp || qp->state == IBV_QPS_ERR) {
        errno = EINVAL;
        return NULL;
    }
    return add_handle(context, qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    struct model_qp *ours = model_qp_of(qp);
    const struct model_device *device = model_device_of(qp->context);
    REQUIRE(attr->qp_state != IBV_QPS_RESET, "rank %u resets a QP, which many drivers get wrong",
            device->node->index);
    if (attr->qp_state == IBV_QPS_ERR) {
        ours->stopped = true;
        transport_fail(ours);
        return 0;
    }
    if (attr->qp_state != ours->state + 1 || verbs_must_fail(device->node)) {
        return EINVAL;
    }
    if (attr_mask & IBV_QP_PORT) {
        ours->port = device->index + attr->port_num - 1;
    }
    if (attr_mask & IBV_QP_DEST_QPN) {
        ours->peer_number = attr->dest_qp_num;
    }
    int error = attr->qp_state == IBV_QPS_RTR ? driver_admit(ours, attr->max_dest_rd_atomic) : 0;
    ours->state = error ? ours->state : attr->qp_state;
    return error;
}

int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    (void) op, (void) flags;
    model_device_of(qp->context)->node->order_queries++;
    return !world.site.driver.places_unordered;
}

/* As providers do: a destroyed QP has no events left, and with some no completions either. */
static void purge(struct model_device *device, const struct ibv_qp *qp)
{
    for (size_t left = device->async_events.count; left > 0; left--) {
        struct ibv_async_event event = *(struct ibv_async_event *) fifo_pop(&device->async_events);
        if (event.element.qp != qp) {
            *(struct ibv_async_event *) fifo_push(&device->async_events) = event;
        }
    }
    for (size_t i = 0; world.site.purges_cqs && qp->qp_type != IBV_QPT_XRC_RECV &&
                       i < device->cq->completions.count;
         i++) {
        const struct ibv_wc *completion = fifo_at(&device->cq->completions, i);
        REQUIRE(completion->qp_num != qp->qp_num, "a QP is destroyed with its completions unread");
    }
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct model_qp *ours = model_qp_of(qp);
    purge(model_device_of(qp->context), qp);
    if (--ours->handles == 0) {
        transport_forget(ours);
        driver_release(ours);
        delist(QPS, ours->number);
        free(ours);
    }
    kit_list_remove(&((struct qp_handle *) qp)->node);
    return destroy(qp->context, qp);
}

/* Devices */

struct ibv_xrcd *verbs_open_xrcd(struct model_device *device)
{
    struct ibv_xrcd *xrcd = create(&device->verbs.context, sizeof(*xrcd));
    xrcd->context = &device->verbs.context;
    return xrcd;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
    return destroy(xrcd->context, xrcd);
}

/* The engine asks only to learn whether the device is still there. */
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t size)
{
    (void) context, (void) port;
    memset(attr, 0, size);
    return 0;
}

struct model_device *verbs_open_device(struct node *node, unsigned index)
{
    struct model_device *device = allocate(sizeof(*device));
    struct ibv_context *context = &device->verbs.context;
    device->verbs = (struct verbs_context){
        .query_port = query_port,
        .create_qp_ex = create_qp_ex,
        .open_qp = open_qp,
        .create_srq_ex = create_srq_ex,
        .get_srq_num = get_srq_num,
        .close_xrcd = close_xrcd,
        .sz = sizeof(device->verbs),
        .context = {.ops = {.poll_cq = poll_cq,
                            .req_notify_cq = req_notify_cq,
                            .post_send = transport_post_send,
                            .post_recv = transport_post_recv,
                            .post_srq_recv = transport_post_srq_recv},
                    .async_fd = -1,
                    .abi_compat = __VERBS_ABI_IS_EXTENDED},
    };
    device->pd.context = context;
    device->hca =
        (struct hca_device){.transport = world.site.iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB,
                            .context = context,
                            .pd = &device->pd,
                            .attr = world.site.device};
    snprintf(device->hca.name, sizeof(device->hca.name), "sim%u", index);
    device->node = node;
    device->index = index;
    device->async_events.item_size = sizeof(struct ibv_async_event);
    kit_list_init(&device->qps);
    return device;
}

void verbs_close_device(struct model_device *device)
{
    REQUIRE(device->objects == 0, "rank %u leaves %u objects on its device", device->node->index,
            device->objects);
    free(device->async_events.items);
    free(device);
}
