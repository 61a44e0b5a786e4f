#include "contrib/fabric/model/xrc.h"

#include <fcntl.h>

struct xrc_domain {
    struct object object;
    dev_t file_system;
    ino_t inode; /* 0 for a private domain */
    uint32_t handles;
};

static struct context *device_context(const struct context *context)
{
    return at(context_device(context)->context);
}

static int find_or_create_domain(struct device *device, const struct stat *file, int flags,
                                 struct xrc_domain **result)
{
    struct xrc_domain *domain = file ? list_item(device->xrc_domains) : NULL;
    while (domain && (domain->file_system != file->st_dev || domain->inode != file->st_ino)) {
        domain = list_item(domain->object.next);
    }
    if (domain && (flags & O_EXCL)) {
        return EINVAL;
    }
    if (!domain) {
        if (!(flags & O_CREAT)) {
            return file ? EAGAIN : EINVAL;
        }
        if (!(domain = heap_alloc(sizeof(*domain)))) {
            return ENOMEM;
        }
        domain->file_system = file ? file->st_dev : 0;
        domain->inode = file ? file->st_ino : 0;
        list_add(&device->xrc_domains, &domain->object);
    }
    domain->handles++;
    *result = domain;
    return 0;
}

int xrc_domain_open(struct context *context, const struct stat *file, int flags,
                    struct xrc_domain_handle **result)
{
    struct xrc_domain *domain = NULL;
    struct xrc_domain_handle *handle = object_create(context, sizeof(*handle));
    if (!handle) {
        return ENOMEM;
    }
    lock(&device_context(context)->rx_lock);
    int error = find_or_create_domain(context_device(context), file, flags, &domain);
    unlock(&device_context(context)->rx_lock);
    if (error) {
        heap_free(handle, sizeof(*handle));
        return error;
    }
    handle->domain = ref_of(domain);
    object_adopt(&handle->object, OBJECT_XRC_DOMAIN);
    *result = handle;
    return 0;
}

void xrc_domain_close(struct xrc_domain_handle *handle)
{
    struct context *context = object_context(&handle->object);
    struct xrc_domain *domain = at(handle->domain);
    object_disown(&handle->object, OBJECT_XRC_DOMAIN);
    lock(&device_context(context)->rx_lock);
    if (--domain->handles == 0) {
        list_remove(&context_device(context)->xrc_domains, &domain->object);
        heap_free(domain, sizeof(*domain));
    }
    unlock(&device_context(context)->rx_lock);
    heap_free(handle, sizeof(*handle));
}

static int find_or_create_qp(struct context *owner, ref_t domain, uint32_t number, struct qp **qp)
{
    if (!number) {
        *qp = qp_create(owner, &(struct qp_shape){.type = IBV_QPT_XRC_RECV, .xrc_domain = domain});
        return *qp ? 0 : ENOMEM;
    }
    *qp = table_find(&context_device(owner)->qps, number, owner);
    /* Without handles it is being destroyed. */
    return *qp && (*qp)->xrc_domain == domain && (*qp)->xrc_handles ? 0 : EINVAL;
}

int xrc_handle_open(struct context *context, ref_t domain, uint32_t number, void *user,
                    struct xrc_handle **result)
{
    struct context *owner = device_context(context);
    struct qp *qp;
    struct xrc_handle *handle = object_create(context, sizeof(*handle));
    if (!handle) {
        return ENOMEM;
    }
    handle->object.user = user;
    lock(&owner->rx_lock);
    int error = find_or_create_qp(owner, domain, number, &qp);
    if (!error) {
        handle->qp = ref_of(qp);
        handle->next_of_qp = qp->xrc_handles;
        object_adopt(&handle->object, OBJECT_XRC_HANDLE);
        qp->xrc_handles = ref_of(handle);
        *result = handle;
    }
    unlock(&owner->rx_lock);
    if (error) {
        heap_free(handle, sizeof(*handle));
    }
    return error;
}

uint32_t xrc_handle_close(struct xrc_handle *handle)
{
    struct qp *qp = at(handle->qp);
    struct context *owner = qp_context(qp);
    lock(&owner->rx_lock);
    ref_t *link = &qp->xrc_handles;
    while (*link && *link != ref_of(handle)) {
        link = &((struct xrc_handle *) at(*link))->next_of_qp;
    }
    if (*link) {
        *link = handle->next_of_qp;
    }
    object_disown(&handle->object, OBJECT_XRC_HANDLE);
    bool last = !qp->xrc_handles;
    unlock(&owner->rx_lock);
    if (last) {
        qp_destroy(qp);
    }
    uint32_t delivered = object_silence(&handle->object);
    heap_free(handle, sizeof(*handle));
    return delivered;
}

void xrc_raise(struct qp *qp, enum ibv_event_type event)
{
    for (struct xrc_handle *handle = list_item(qp->xrc_handles); handle;
         handle = list_item(handle->next_of_qp)) {
        context_raise(object_context(&handle->object), &handle->object, event);
    }
}
