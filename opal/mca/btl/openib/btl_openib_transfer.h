/* The module's one-sided entry points. None of them refuses for want of a link or of room. */
#ifndef BTL_OPENIB_TRANSFER_H
#define BTL_OPENIB_TRANSFER_H

#include "opal/mca/btl/openib/btl_openib_op.h"
#include "opal/mca/btl/openib/btl_openib_peer.h"

int openib_put(mca_btl_base_module_t *module, openib_peer_t *peer, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data);
int openib_get(mca_btl_base_module_t *module, openib_peer_t *peer, void *local, uint64_t remote,
               mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data);
int openib_atomic_fop(mca_btl_base_module_t *module, openib_peer_t *peer, void *local,
                      uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
                      mca_btl_base_registration_handle_t *remote_handle,
                      mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int order,
                      mca_btl_base_rdma_completion_fn_t callback, void *context, void *data);
int openib_atomic_cswap(mca_btl_base_module_t *module, openib_peer_t *peer, void *local,
                        uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
                        mca_btl_base_registration_handle_t *remote_handle, uint64_t compare,
                        uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data);

/* False if the peer's first waiting transfer cannot be posted yet. */
bool openib_transfer_post_first(openib_peer_t *peer);

/* The peer's adapter has confirmed the op. */
void openib_transfer_confirmed(struct openib_op *op);

#endif
