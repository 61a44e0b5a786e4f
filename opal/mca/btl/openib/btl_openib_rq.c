#include "opal/mca/btl/openib/btl_openib_rq.h"

#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_link.h"
#include "opal/mca/btl/openib/btl_openib_region.h"
#include "opal/mca/common/kit/error.h"

enum {
    LONGEST_CHAIN = 8,
    GROWTH = 4,            /* buffers added at a time for new peers */
    LEAST_BUSY_WINDOW = 4, /* a busy peer gets this many even past the lane's `buffers` */
    ROOM_FOR_PEERS = 1024, /* a shared queue's capacity beyond the lane's `buffers` */
};

static size_t stride_of(const struct openib_lane *lane)
{
    /* A link's hello must fit, whatever the size. */
    return roundup(sizeof(struct openib_header) + MAX(lane->size, OPENIB_CONTROL_MAX), 64);
}

size_t openib_rq_least_bytes(const struct openib_lane *lane)
{
    return GROWTH * stride_of(lane);
}

void openib_rq_repost(struct openib_rq *rq)
{
    if (!rq->idle || (!rq->srq && !rq->qp)) {
        return;
    }
    struct ibv_recv_wr *refused = rq->idle;
    int status = rq->srq ? ibv_post_srq_recv(rq->srq, rq->idle, &refused)
                         : ibv_post_recv(rq->qp, rq->idle, &refused);
    /* What was refused stays idle, for the next try. */
    unsigned left = 0;
    rq->idle = status == 0 ? NULL : refused;
    for (const struct ibv_recv_wr *request = rq->idle; request; request = request->next) {
        left++;
    }
    rq->spare += (int) (rq->idle_count - left);
    rq->idle_count = left;
}

void openib_rqs_repost_chains(void)
{
    openib.chain_waits = false;
    for (unsigned i = 0; i < openib.device_count; i++) {
        kit_list_for_each (node, &openib.devices[i]->shared_queues) {
            struct openib_rq *rq = kit_container_of(node, struct openib_rq, node);
            if (rq->idle_count >= rq->chain) {
                openib_rq_repost(rq);
            }
        }
    }
}

static void add_buffers(struct openib_rq *rq, struct openib_region *region, unsigned count)
{
    size_t stride = stride_of(rq->lane);
    struct openib_buffer *buffers = (struct openib_buffer *) region->items;
    for (unsigned i = count; i-- > 0;) {
        struct openib_buffer *buffer = &buffers[i];
        buffer->rq = rq;
        buffer->header = (struct openib_header *) ((uint8_t *) region->slab.base + i * stride);
        buffer->sge =
            (struct ibv_sge){(uintptr_t) buffer->header, (uint32_t) stride, region->slab.mr->lkey};
        buffer->request = (struct ibv_recv_wr){
            .wr_id = (uintptr_t) buffer, .next = rq->idle, .sg_list = &buffer->sge, .num_sge = 1};
        rq->idle = &buffer->request;
    }
    rq->idle_count += count;
    rq->buffers += count;
    openib_rq_repost(rq);
}

static int grow_by(struct openib_rq *rq, unsigned count)
{
    int error = openib_device_reserve_receives(rq->device, (int) count);
    if (error) {
        return error;
    }
    struct openib_region *region =
        openib_region_add(&rq->regions, rq->device, count * stride_of(rq->lane),
                          IBV_ACCESS_LOCAL_WRITE, count * sizeof(struct openib_buffer));
    if (!region) {
        rq->device->entries_reserved -= (int) count;
        return -errno;
    }
    add_buffers(rq, region, count);
    return 0;
}

/* Adds as many of `count` buffers as there is memory for. */
static int grow(struct openib_rq *rq, unsigned count)
{
    int error = -ENOSPC;
    for (count = MIN(count, rq->capacity - rq->buffers); count > 0 && error; count /= 2) {
        error = grow_by(rq, count);
    }
    return error;
}

/* What a queue may pin for the sake of speed: half of a small locked-memory limit, for all queues
 * together. The rest is for new peers, sends and the application. */
static unsigned affordable(const struct openib_rq *rq)
{
    uint64_t share = hca_memlock_limit() / 2 / openib.layout.count / openib.device_count;
    return (unsigned) MIN(rq->lane->buffers, MAX(share / stride_of(rq->lane), 1));
}

static struct openib_rq *create(struct openib_device *device, const struct openib_lane *lane)
{
    struct openib_rq *rq = calloc(1, sizeof(*rq));
    if (rq) {
        rq->device = device;
        rq->lane = lane;
        rq->chain = MIN(MAX(lane->buffers - lane->low, 1), LONGEST_CHAIN);
        kit_list_init(&rq->regions);
        kit_list_init(&rq->node);
    }
    return rq;
}

void openib_rq_destroy(struct openib_rq *rq)
{
    if (rq->srq) {
        ibv_destroy_srq(rq->srq);
    }
    rq->device->entries_reserved -= (int) rq->buffers;
    openib_regions_free(&rq->regions);
    kit_list_remove(&rq->node);
    free(rq);
}

static int create_srq(struct openib_rq *rq)
{
    struct openib_device *device = rq->device;
    struct ibv_srq_attr size = {.max_wr = rq->capacity, .max_sge = 1};
    errno = 0;
    if (!openib.layout.xrc) {
        struct ibv_srq_init_attr attr = {.srq_context = rq, .attr = size};
        rq->srq = ibv_create_srq(device->hca->pd, &attr);
        return rq->srq ? 0 : kit_last_error();
    }
    struct ibv_srq_init_attr_ex attr = {
        .srq_context = rq,
        .attr = size,
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                     IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = device->hca->pd,
        .xrcd = device->xrcd,
        .cq = device->cq,
    };
    rq->srq = ibv_create_srq_ex(device->hca->context, &attr);
    return rq->srq ? kit_status_error(ibv_get_srq_num(rq->srq, &rq->srq_number)) : kit_last_error();
}

void openib_rq_arm_limit(struct openib_rq *rq)
{
    /* Not every device has the event. The watchdog then widens the same windows, later. */
    struct ibv_srq_attr attr = {.srq_limit = MIN(rq->lane->limit, rq->buffers / 2)};
    if (attr.srq_limit > 0 && rq->spare + (int) rq->links > 0 && rq->buffers < affordable(rq)) {
        ibv_modify_srq(rq->srq, &attr, IBV_SRQ_LIMIT);
    }
}

bool openib_rq_shares(const struct openib_device *device, const struct openib_lane *lane)
{
    return lane->type == 'X' || (lane->type == 'S' && device->hca->attr.max_srq > 0);
}

struct openib_rq *openib_rq_shared(struct openib_device *device, const struct openib_lane *lane)
{
    kit_list_for_each (node, &device->shared_queues) {
        struct openib_rq *rq = kit_container_of(node, struct openib_rq, node);
        if (rq->lane == lane &&
            (rq->spare + (int) rq->idle_count > 0 || rq->buffers < rq->capacity)) {
            return rq;
        }
    }
    struct openib_rq *rq = create(device, lane);
    if (!rq) {
        errno = ENOMEM;
        return NULL;
    }
    rq->shared = true;
    rq->capacity = MIN(lane->buffers + ROOM_FOR_PEERS, (unsigned) device->hca->attr.max_srq_wr);
    int error = create_srq(rq);
    if (!error) {
        error = grow(rq, MIN(lane->initial, affordable(rq)));
    }
    if (error) {
        openib_rq_destroy(rq);
        errno = -error;
        return NULL;
    }
    openib_rq_arm_limit(rq);
    kit_list_push_back(&device->shared_queues, &rq->node);
    return rq;
}

struct openib_rq *openib_rq_private(struct openib_device *device, const struct openib_lane *lane)
{
    struct openib_rq *rq = create(device, lane);
    if (rq) {
        rq->capacity = MIN(lane->max_window, (unsigned) device->hca->attr.max_qp_wr);
    }
    return rq;
}

static void promise(struct openib_link *link, unsigned count)
{
    link->window += count;
    link->rq->spare -= (int) count;
    openib_link_grant(link, count);
}

int openib_rq_admit(struct openib_link *link)
{
    struct openib_rq *rq = link->rq;
    openib_rq_repost(rq);
    if (rq->spare <= 0) {
        unsigned first = rq->lane->type == 'P' ? MIN(rq->lane->initial, affordable(rq)) : GROWTH;
        int error = grow(rq, first);
        if (rq->spare <= 0) {
            return error ? error : -EIO;
        }
    }
    /* The first peers get several buffers of the initial stock, and later ones a single one. */
    unsigned share = (unsigned) (rq->shared ? MAX(rq->spare / 8, 1) : rq->spare);
    promise(link, MIN(share, rq->lane->max_window));
    link->until_review = OPENIB_REVIEW_INTERVAL(link->window);
    rq->links++;
    return 0;
}

void openib_rq_dismiss(struct openib_link *link)
{
    struct openib_rq *rq = link->rq;
    if (!rq->shared) {
        openib_rq_destroy(rq);
    } else if (link->window > 0) {
        rq->spare += (int16_t) (link->granted - (uint16_t) link->arrived);
        rq->links--;
        rq->busy_links -= link->busy;
    }
    link->rq = NULL;
}

void openib_rq_review(struct openib_link *link)
{
    struct openib_rq *rq = link->rq;
    rq->busy_links += !link->busy;
    link->busy = true;

    unsigned most =
        link->ring ? MIN(rq->lane->max_window, OPENIB_RING_SLOTS) : rq->lane->max_window;
    unsigned budget = affordable(rq);
    unsigned fair = MIN(MAX(budget / rq->busy_links, MIN(LEAST_BUSY_WINDOW, budget)), most);
    unsigned wanted = MIN(fair, 4 * link->window);

    if (wanted < link->window) {
        link->withheld += link->window - wanted;
        link->window = wanted;
    } else if (link->withheld == 0) {
        int more = (int) (wanted - link->window);
        openib_rq_repost(rq);
        /* Some spare buffers let the used ones be reposted in chains, and in a lull. */
        int lacking = more + (rq->shared ? 2 * (int) rq->chain : 0) - rq->spare;
        int allowed = wanted <= LEAST_BUSY_WINDOW ? more - rq->spare : 0;
        allowed = MAX(allowed, (int) (budget + rq->links) - (int) rq->buffers);
        if (MIN(lacking, allowed) > 0) {
            grow(rq, (unsigned) MIN(lacking, allowed));
        }
        promise(link, (unsigned) MAX(MIN(more, rq->spare), 0));
    }
    link->until_review = OPENIB_REVIEW_INTERVAL(link->window);
}
