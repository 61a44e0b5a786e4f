#include "opal/mca/btl/openib/btl_openib_compat.h"

#include "opal/mca/pmix/pmix.h"

/* Not the component's default key, under which a stock openib in the same job would look. */
#define MODEX_KEY "btl.openib.verbena"

int openib_compat_publish(const void *bytes, size_t size)
{
    int status;
    OPAL_MODEX_SEND_STRING(status, OPAL_PMIX_GLOBAL, MODEX_KEY, bytes, size);
    return status;
}

int openib_compat_fetch(const opal_proc_t *proc, uint8_t **bytes, size_t *size)
{
    int status;
    OPAL_MODEX_RECV_STRING(status, MODEX_KEY, &proc->proc_name, bytes, size);
    return status;
}
