#include "opal/mca/btl/openib/btl_openib_ring.h"

#include "opal/mca/btl/openib/btl_openib_control.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"
#include "opal/mca/btl/openib/btl_openib_receive.h"
#include "opal/mca/btl/openib/btl_openib_region.h"

#define LONGEST_MESSAGE (OPENIB_RING_SLOT_SIZE - sizeof(struct openib_seal))

struct openib_ring {
    struct kit_list node;
    struct openib_link *link;
    uint8_t *slots;
    struct kit_list regions;
};

static int ring_count;

static bool wanted(const struct openib_link *link)
{
    if (link->ring || !link->duplex || !link->peer->card ||
        link->window + link->withheld > OPENIB_RING_SLOTS ||
        ring_count >= openib_params.max_eager_rdma) {
        return false;
    }
    if (openib_params.use_eager_rdma >= 0) {
        return openib_params.use_eager_rdma;
    }
    return ibv_query_qp_data_in_order(link->qp->verbs, IBV_WR_RDMA_WRITE, 0) == 1;
}

void openib_ring_offer(struct openib_link *link)
{
    struct openib_ring *ring = wanted(link) ? calloc(1, sizeof(*ring)) : NULL;
    if (!ring) {
        return;
    }
    kit_list_init(&ring->regions);
    struct openib_region *region = openib_region_add(
        &ring->regions, link->port->device, OPENIB_RING_SLOTS * OPENIB_RING_SLOT_SIZE,
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, 0);
    if (!region) {
        free(ring);
        return;
    }
    ring->link = link;
    ring->slots = region->slab.base;
    link->ring = ring;
    kit_list_push_back(&openib.rings, &ring->node);
    ring_count++;

    uint8_t bytes[OPENIB_CONTROL_MAX];
    struct kit_writer offer = kit_writer_on(bytes, sizeof(bytes));
    kit_put_u32(&offer, link->remote.id);
    kit_put_u64(&offer, (uintptr_t) ring->slots);
    kit_put_u32(&offer, region->slab.mr->rkey);
    openib_control_send(link->peer, OPENIB_TAG_RING, bytes, offer.used);
}

bool openib_ring_take_offer(openib_peer_t *peer, struct kit_reader *offer)
{
    struct openib_link *link = openib_link_find(kit_get_u32(offer));
    uint64_t address = kit_get_u64(offer);
    uint32_t key = kit_get_u32(offer);
    /* The offer may have outlived its link. */
    if (!offer->overflow && link && link->peer == peer) {
        link->ring_address = address;
        link->ring_key = key;
    }
    return !offer->overflow;
}

/* The check is made on a copy, which the device cannot be writing to. */
static struct openib_buffer *copy_if_sealed(const uint8_t *slot, uint64_t number)
{
    const volatile struct openib_seal *seal = (const volatile struct openib_seal *) slot;
    if (OPAL_LIKELY(le32toh(seal->number) != (uint32_t) number)) {
        return NULL;
    }
    uint32_t length = le32toh(seal->length);
    if (length < sizeof(struct openib_header) || length > LONGEST_MESSAGE) {
        return NULL;
    }
    struct openib_buffer *buffer = malloc(sizeof(*buffer) + LONGEST_MESSAGE);
    if (!buffer) {
        openib_fail_resources("allocating a message: out of memory");
        return NULL;
    }
    atomic_thread_fence(memory_order_acquire);
    buffer->header = memcpy(buffer + 1, slot + sizeof(*seal), length);
    if (openib_seal_check(number, (const uint8_t *) buffer->header, length) !=
        le64toh(seal->check)) {
        free(buffer);
        return NULL;
    }
    buffer->rq = NULL;
    buffer->length = length - (uint32_t) sizeof(struct openib_header);
    return buffer;
}

void openib_ring_poll(struct openib_ring *ring)
{
    struct openib_link *link = ring->link;
    for (;;) {
        struct openib_buffer *buffer = copy_if_sealed(
            ring->slots + link->arrived % OPENIB_RING_SLOTS * OPENIB_RING_SLOT_SIZE, link->arrived);
        if (!buffer) {
            return;
        }
        link->rq->spare++; /* the buffer that its credit stood for is still posted */
        openib_receive_on(link, buffer);
    }
}

void openib_rings_poll(void)
{
    kit_list_for_each (node, &openib.rings) {
        openib_ring_poll(kit_container_of(node, struct openib_ring, node));
    }
}

void openib_ring_destroy(struct openib_link *link)
{
    if (link->ring) {
        kit_list_remove(&link->ring->node);
        openib_regions_free(&link->ring->regions);
        free(link->ring);
        link->ring = NULL;
        ring_count--;
    }
}
