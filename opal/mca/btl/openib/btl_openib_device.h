/* What the ports of one device share: a completion queue, status cells and the XRC domain. */
#ifndef BTL_OPENIB_DEVICE_H
#define BTL_OPENIB_DEVICE_H

#include "opal/mca/btl/openib/btl_openib.h"
#include "opal/mca/btl/openib/btl_openib_wire.h"
#include "opal/mca/common/hca/device.h"

/* A link's own status, which the peer may read, and the place where the peer's is read into. */
struct openib_cell {
    struct kit_list node;
    struct openib_status *status;
    const volatile struct openib_status *sink;
    uint32_t status_key;
    uint32_t sink_key;
};

struct openib_device {
    struct ibv_cq *cq; /* NULL until the device is first needed */

    /* Every work request reserves a CQ entry, since all of them complete when a QP breaks. Below
     * `send_scarce` each is signalled; what is below `send_floor` is kept for probes. */
    int send_room;
    int send_scarce;
    int send_floor;
    int entries_reserved;

    unsigned index;
    bool iwarp;
    struct hca_device *hca;
    struct ibv_comp_channel *channel;
    struct ibv_xrcd *xrcd;
    size_t pinned_bytes;

    struct kit_list shared_queues;
    struct kit_list free_cells;
    struct kit_list regions;
};

/* Pins nothing. NULL, with the cause in `problem`, on failure. */
struct openib_device *openib_device_create(struct hca_device *hca, char *problem, size_t size);
void openib_device_destroy(struct openib_device *device);

/* Each returns 0 or a negative errno. */
int openib_device_start(struct openib_device *device);
int openib_device_reserve_receives(struct openib_device *device, int count);

/* NULL with errno set on failure. */
struct openib_cell *openib_cell_take(struct openib_device *device);
void openib_cell_return(struct openib_device *device, struct openib_cell *cell);

#endif
