/* The application's memory, registered through Open MPI's cache. */
#ifndef BTL_OPENIB_REGISTRATION_H
#define BTL_OPENIB_REGISTRATION_H

#include "opal/mca/btl/openib/btl_openib.h"

/* These run outside the gate, on an application thread, because they call the cache. */
bool openib_registrations_open(void);
void openib_registrations_close(void);
void openib_registrations_evict_if_requested(void);
mca_btl_base_registration_handle_t *openib_register_mem(mca_btl_base_module_t *module,
                                                        struct mca_btl_base_endpoint_t *endpoint,
                                                        void *base, size_t size, uint32_t flags);
int openib_deregister_mem(mca_btl_base_module_t *module,
                          mca_btl_base_registration_handle_t *handle);

/* Idle registrations may be what keeps a buffer or a QP from being pinned. */
void openib_registrations_request_eviction(void);

size_t openib_registrations_bytes(void);

/* The word at `address`, if the first key of a handle opens it to atomics. Otherwise NULL. */
uint64_t *openib_registrations_atomic_word(uint32_t key, uint64_t address);

#endif
