/* Memory registered with one device or with all of them. Whatever may be sent is registered with
 * all, so that it can move to another rail when its own fails. */
#ifndef BTL_OPENIB_REGION_H
#define BTL_OPENIB_REGION_H

#include "opal/mca/btl/openib/btl_openib_device.h"
#include "opal/mca/common/hca/slab.h"

/* Indexed like openib.devices. Open MPI sends the first member to peers as it is. */
struct mca_btl_base_registration_handle_t {
    uint32_t remote_keys[OPENIB_MAX_PORTS]; /* little-endian */
    uint32_t local_keys[OPENIB_MAX_PORTS];
};

struct openib_keys {
    mca_btl_base_registration_handle_t handle;
    struct ibv_mr *mrs[OPENIB_MAX_PORTS];
};

/* Registers with each device from `first` on. Needs no gate. Returns 0 or a negative errno. */
int openib_keys_register(struct openib_keys *keys, unsigned first, void *base, size_t size,
                         unsigned access);
void openib_keys_deregister(struct openib_keys *keys);

/* Pages of our own, and after the structure some ordinary zeroed memory that describes them. */
struct openib_region {
    struct kit_list node;
    struct openib_device *device; /* NULL for all */
    struct hca_slab slab;
    struct openib_keys keys;
    max_align_t items[];
};

/* Adds a region to its owner's list. NULL with errno set on failure. */
struct openib_region *openib_region_add(struct kit_list *owner, struct openib_device *device,
                                        size_t size, unsigned access, size_t items_size);
void openib_regions_free(struct kit_list *owner);

#endif
