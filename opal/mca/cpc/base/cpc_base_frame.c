#include "opal/mca/cpc/base/base.h"

#include "opal/constants.h"

static const mca_base_component_t *no_static_components[] = {NULL};

MCA_BASE_FRAMEWORK_DECLARE(opal, cpc, "Connection managers of btl/openib", NULL, NULL, NULL,
                           no_static_components, MCA_BASE_FRAMEWORK_FLAG_DEFAULT);

int mca_cpc_base_register(void)
{
    return mca_base_framework_register(&opal_cpc_base_framework, MCA_BASE_REGISTER_DEFAULT);
}

int mca_cpc_base_open(void)
{
    return mca_base_framework_open(&opal_cpc_base_framework, MCA_BASE_OPEN_DEFAULT);
}

void mca_cpc_base_close(void)
{
    /* Registering and opening each took a reference. */
    for (int left = opal_cpc_base_framework.framework_refcnt; left > 0; left--) {
        mca_base_framework_close(&opal_cpc_base_framework);
    }
}
