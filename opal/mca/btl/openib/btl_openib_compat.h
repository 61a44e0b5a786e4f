/* Every difference between the versions of Open MPI lives here and in btl_openib_compat.c. */
#ifndef BTL_OPENIB_COMPAT_H
#define BTL_OPENIB_COMPAT_H

#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/util/proc.h"

/* What a module must set for osc/rdma to use its RDMA, beyond PUT, GET and ATOMIC_FOPS. It has no
 * name in btl_openib_flags, which ompi_info would not show if its default held it. */
#if OPAL_MAJOR_VERSION >= 5
#define OPENIB_COMPAT_RDMA_FLAGS MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#else
#define OPENIB_COMPAT_RDMA_FLAGS 0
#endif

/* Hands one message to whoever registered the tag. False if nobody did. */
static inline bool openib_compat_deliver(mca_btl_base_module_t *module,
                                         struct mca_btl_base_endpoint_t *endpoint, uint8_t tag,
                                         const void *data, size_t length)
{
    if (OPAL_UNLIKELY(tag >= MCA_BTL_TAG_MAX || !mca_btl_base_active_message_trigger[tag].cbfunc)) {
        return false;
    }
    const mca_btl_active_message_callback_t *handler = &mca_btl_base_active_message_trigger[tag];
    mca_btl_base_segment_t segment = {.seg_addr.pval = (void *) data, .seg_len = length};
#if OPAL_MAJOR_VERSION >= 5
    handler->cbfunc(module, &(mca_btl_base_receive_descriptor_t){.endpoint = endpoint,
                                                                 .des_segments = &segment,
                                                                 .des_segment_count = 1,
                                                                 .tag = tag,
                                                                 .cbdata = handler->cbdata});
#else
    mca_btl_base_descriptor_t descriptor;
    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    (void) endpoint;
    handler->cbfunc(module, tag, &descriptor, handler->cbdata);
#endif
    return true;
}

/* Open MPI loads a component of any version. False, after saying so, if this is not the series that
 * we were built for; then nothing else of Open MPI's may be touched. */
bool openib_compat_fits_host(void);

/* Both return an OPAL status. What is fetched is the caller's to free. */
int openib_compat_publish(const void *bytes, size_t size);
int openib_compat_fetch(const opal_proc_t *proc, uint8_t **bytes, size_t *size);

#endif
