/*
 * XRC domains and receive QPs. Both belong to the device, live as long as any process holds a
 * handle, and are guarded by the rx_lock of the device's own context.
 */
#ifndef FABRIC_XRC_H
#define FABRIC_XRC_H

#include <sys/stat.h>

#include "contrib/fabric/model/qp.h"

struct xrc_domain_handle {
    struct object object;
    ref_t domain;
};

struct xrc_handle {
    struct object object;
    ref_t qp, next_of_qp;
};

/* `file` is NULL for a private domain. These return 0 or an errno value. */
int xrc_domain_open(struct context *context, const struct stat *file, int flags,
                    struct xrc_domain_handle **result);
/* Opens the receive QP with this number, or creates one if that is 0. */
int xrc_handle_open(struct context *context, ref_t domain, uint32_t number, void *user,
                    struct xrc_handle **result);

void xrc_domain_close(struct xrc_domain_handle *handle);
/* Returns the number of its events that were read. */
uint32_t xrc_handle_close(struct xrc_handle *handle);
void xrc_raise(struct qp *qp, enum ibv_event_type event);

#endif
