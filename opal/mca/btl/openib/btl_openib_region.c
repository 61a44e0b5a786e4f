#include "opal/mca/btl/openib/btl_openib_region.h"

#include "opal/mca/btl/openib/btl_openib_registration.h"
#include "opal/mca/common/kit/error.h"

static void note_keys(struct openib_keys *keys, unsigned device, const struct ibv_mr *mr)
{
    keys->handle.local_keys[device] = mr->lkey;
    keys->handle.remote_keys[device] = htole32(mr->rkey);
}

int openib_keys_register(struct openib_keys *keys, unsigned first, void *base, size_t size,
                         unsigned access)
{
    *keys = (struct openib_keys){0};
    for (unsigned i = first; i < openib.device_count; i++) {
        errno = 0;
        keys->mrs[i] = (ibv_reg_mr) (openib.devices[i]->hca->pd, base, size, (int) access);
        if (!keys->mrs[i]) {
            int error = kit_last_error();
            openib_keys_deregister(keys);
            return error;
        }
        note_keys(keys, i, keys->mrs[i]);
    }
    return 0;
}

void openib_keys_deregister(struct openib_keys *keys)
{
    for (unsigned i = 0; i < OPENIB_MAX_PORTS; i++) {
        if (keys->mrs[i]) {
            ibv_dereg_mr(keys->mrs[i]);
            keys->mrs[i] = NULL;
        }
    }
}

static void account(const struct openib_region *region, ssize_t change)
{
    for (unsigned i = 0; i < openib.device_count; i++) {
        if (!region->device || region->device == openib.devices[i]) {
            openib.devices[i]->pinned_bytes += (size_t) change;
        }
    }
}

static int pin(struct openib_region *region, size_t size, unsigned access)
{
    struct openib_device *first = region->device ? region->device : openib.devices[0];
    int error = hca_slab_create(&region->slab, first->hca->pd, size, access);
    if (!error && !region->device) {
        error =
            openib_keys_register(&region->keys, 1, region->slab.base, region->slab.size, access);
    }
    if (error) {
        hca_slab_destroy(&region->slab);
        return error;
    }
    note_keys(&region->keys, first->index, region->slab.mr);
    return 0;
}

struct openib_region *openib_region_add(struct kit_list *owner, struct openib_device *device,
                                        size_t size, unsigned access, size_t items_size)
{
    struct openib_region *region = calloc(1, sizeof(*region) + items_size);
    if (!region) {
        errno = ENOMEM;
        return NULL;
    }
    region->device = device;
    int error = pin(region, size, access);
    if (error) {
        free(region);
        openib_registrations_request_eviction();
        errno = -error;
        return NULL;
    }
    account(region, (ssize_t) region->slab.size);
    kit_list_push_back(owner, &region->node);
    return region;
}

void openib_regions_free(struct kit_list *owner)
{
    for (struct kit_list *node; (node = kit_list_pop_front(owner));) {
        struct openib_region *region = kit_container_of(node, struct openib_region, node);
        account(region, -(ssize_t) region->slab.size);
        openib_keys_deregister(&region->keys);
        hca_slab_destroy(&region->slab);
        free(region);
    }
}
