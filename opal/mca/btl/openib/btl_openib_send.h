/* The module's two-sided entry points. */
#ifndef BTL_OPENIB_SEND_H
#define BTL_OPENIB_SEND_H

#include "opal/mca/btl/openib/btl_openib_peer.h"

mca_btl_base_descriptor_t *openib_alloc(mca_btl_base_module_t *module, openib_peer_t *peer,
                                        uint8_t order, size_t size, uint32_t flags);
int openib_free(mca_btl_base_module_t *module, mca_btl_base_descriptor_t *descriptor);
mca_btl_base_descriptor_t *openib_prepare_src(mca_btl_base_module_t *module, openib_peer_t *peer,
                                              opal_convertor_t *convertor, uint8_t order,
                                              size_t reserve, size_t *size, uint32_t flags);
int openib_send(mca_btl_base_module_t *module, openib_peer_t *peer,
                mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag);
int openib_sendi(mca_btl_base_module_t *module, openib_peer_t *peer, opal_convertor_t *convertor,
                 void *header, size_t header_size, size_t payload_size, uint8_t order,
                 uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t **descriptor);

#endif
