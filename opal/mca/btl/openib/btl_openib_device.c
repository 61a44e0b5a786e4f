#include "opal/mca/btl/openib/btl_openib_device.h"

#include <fcntl.h>
#include <sys/param.h>

#include "opal/mca/btl/openib/btl_openib_region.h"
#include "opal/mca/common/kit/error.h"

#define CELLS_PER_REGION 512

static void never_block(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

/* The domain belongs to a file's inode. The file stays until the launcher removes the job's folder:
 * if a rank unlinked it, a later one would get another domain. */
static bool join_xrc_domain(struct openib_device *device, char *problem, size_t size)
{
    if (!(device->hca->attr.device_cap_flags & IBV_DEVICE_XRC)) {
        snprintf(problem, size, "has no XRC, which X queues need: use S queues instead");
        return false;
    }
    if (!opal_process_info.job_session_dir) {
        snprintf(problem, size, "cannot share an XRC domain: the job has no session directory");
        return false;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/verbena-xrcd.%u.%s.%s", opal_process_info.job_session_dir,
             openib.name.jobid, openib.card.host, device->hca->name);
    struct ibv_xrcd_init_attr attr = {
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
        .fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600),
        .oflags = O_CREAT,
    };
    if (attr.fd < 0) {
        snprintf(problem, size, "cannot create %.120s: %s", path, strerror(errno));
        return false;
    }
    errno = 0;
    device->xrcd = ibv_open_xrcd(device->hca->context, &attr);
    if (!device->xrcd) {
        snprintf(problem, size, "failed in ibv_open_xrcd: %s", strerror(-kit_last_error()));
    }
    close(attr.fd);
    return device->xrcd != NULL;
}

struct openib_device *openib_device_create(struct hca_device *hca, char *problem, size_t size)
{
    struct openib_device *device = calloc(1, sizeof(*device));
    if (!device) {
        snprintf(problem, size, "could not be set up: out of memory");
        return NULL;
    }
    device->hca = hca;
    device->iwarp = hca->transport == IBV_TRANSPORT_IWARP;
    kit_list_init(&device->shared_queues);
    kit_list_init(&device->free_cells);
    kit_list_init(&device->regions);

    errno = 0;
    device->channel = ibv_create_comp_channel(hca->context);
    if (!device->channel) {
        snprintf(problem, size, "failed in ibv_create_comp_channel: %s",
                 strerror(-kit_last_error()));
    }
    if (!device->channel || (openib.layout.xrc && !join_xrc_domain(device, problem, size))) {
        openib_device_destroy(device);
        return NULL;
    }
    never_block(device->channel->fd);
    never_block(hca->context->async_fd);
    return device;
}

void openib_device_destroy(struct openib_device *device)
{
    openib_regions_free(&device->regions);
    if (device->cq) {
        ibv_destroy_cq(device->cq);
    }
    if (device->xrcd) {
        ibv_close_xrcd(device->xrcd);
    }
    if (device->channel) {
        ibv_destroy_comp_channel(device->channel);
    }
    free(device);
}

int openib_device_start(struct openib_device *device)
{
    if (device->cq) {
        return 0;
    }
    int entries = MIN(openib_params.cq_size, device->hca->attr.max_cqe);
    errno = 0;
    device->cq = ibv_create_cq(device->hca->context, entries, device, device->channel, 0);
    if (!device->cq) {
        return kit_last_error();
    }
    device->send_room = entries / 4;
    device->send_scarce = device->send_room / 2;
    device->send_floor = MAX(device->send_room / 8, 1);
    device->entries_reserved = device->send_room;
    /* If this fails, the watchdog still polls, and arms the queue again. */
    ibv_req_notify_cq(device->cq, 1);
    return 0;
}

int openib_device_reserve_receives(struct openib_device *device, int count)
{
    int needed = device->entries_reserved + count;
    if (needed > device->cq->cqe) {
        if (needed > device->hca->attr.max_cqe) {
            return -ENOSPC;
        }
        errno = 0;
        int status = ibv_resize_cq(device->cq, MIN(2 * needed, device->hca->attr.max_cqe));
        if (status != 0) {
            return kit_status_error(status);
        }
    }
    device->entries_reserved = needed;
    return 0;
}

static bool add_cells(struct openib_device *device)
{
    size_t size = CELLS_PER_REGION * sizeof(struct openib_status);
    unsigned sink_access = IBV_ACCESS_LOCAL_WRITE | (device->iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
    struct kit_list fresh = KIT_LIST_INITIALIZER(fresh);
    struct openib_region *statuses =
        openib_region_add(&fresh, device, size, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE,
                          CELLS_PER_REGION * sizeof(struct openib_cell));
    struct openib_region *sinks =
        statuses ? openib_region_add(&device->regions, device, size, sink_access, 0) : NULL;
    if (!sinks) {
        int error = errno;
        openib_regions_free(&fresh);
        errno = error;
        return false;
    }
    kit_list_push_back(&device->regions, kit_list_pop_front(&fresh));

    struct openib_cell *cells = (struct openib_cell *) statuses->items;
    for (int i = 0; i < CELLS_PER_REGION; i++) {
        cells[i].status = (struct openib_status *) statuses->slab.base + i;
        cells[i].sink = (struct openib_status *) sinks->slab.base + i;
        cells[i].status_key = statuses->slab.mr->rkey;
        cells[i].sink_key = sinks->slab.mr->lkey;
        kit_list_push_back(&device->free_cells, &cells[i].node);
    }
    return true;
}

struct openib_cell *openib_cell_take(struct openib_device *device)
{
    if (kit_list_empty(&device->free_cells) && !add_cells(device)) {
        return NULL;
    }
    return kit_container_of(kit_list_pop_front(&device->free_cells), struct openib_cell, node);
}

void openib_cell_return(struct openib_device *device, struct openib_cell *cell)
{
    kit_list_push_back(&device->free_cells, &cell->node);
}
