/* The cpc framework, private to btl/openib: loading connection managers and asking them for offers.
 */
#ifndef MCA_CPC_BASE_H
#define MCA_CPC_BASE_H

#include "opal/mca/cpc/cpc.h"

#include "opal/mca/base/mca_base_framework.h"

extern mca_base_framework_t opal_cpc_base_framework;

typedef struct mca_cpc_base_offer {
    const char *name;
    mca_cpc_module_t *module; /* NULL if it declined */
    char reason[MCA_CPC_REASON_MAX];
} mca_cpc_base_offer_t;

/* Each returns an OPAL status. One close undoes both. */
int mca_cpc_base_register(void);
int mca_cpc_base_open(void);
void mca_cpc_base_close(void);

/* False, with a cause that lists the installed names, if the comma list has an unknown one. */
bool mca_cpc_base_check_list(const char *list, char cause[MCA_CPC_REASON_MAX]);

/* Asks each CPC about the port, and counts the answers. Offers come first, by falling priority. */
unsigned mca_cpc_base_query(const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                            const char *include, const char *exclude, mca_cpc_base_offer_t *offers,
                            unsigned most);

#endif
