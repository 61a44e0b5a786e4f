/*
 * Making sure that the cache hears when the process gives pages back. If it did not, a registration
 * would outlive its pages, and RDMA would move the old ones' bytes without any error.
 */
#ifndef BTL_OPENIB_RELEASE_H
#define BTL_OPENIB_RELEASE_H

#include "opal/mca/btl/openib/btl_openib.h"
#include "opal/mca/rcache/rcache.h"

/* Both run outside the gate. False if a trial release went unheard: nothing may be cached then. */
bool openib_releases_watch(mca_rcache_base_module_t *cache);
void openib_releases_unwatch(mca_rcache_base_module_t *cache);

#endif
