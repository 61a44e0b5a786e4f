#include "opal/mca/cpc/base/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "opal/mca/base/base.h"

#include "opal/mca/common/kit/tokens.h"

#define INSTALLED (&opal_cpc_base_framework.framework_components)

static bool names(struct kit_token token, const char *name)
{
    /* Old job scripts say "oob" for the manager that needs no IP address. */
    return kit_token_is(token, name) || (kit_token_is(token, "oob") && strcmp(name, "udcm") == 0);
}

static bool listed(const char *list, const char *name)
{
    for (struct kit_token token; kit_token_next(&list, &token);) {
        if (names(token, name)) {
            return true;
        }
    }
    return false;
}

bool mca_cpc_base_check_list(const char *list, char cause[MCA_CPC_REASON_MAX])
{
    for (struct kit_token token; kit_token_next(&list, &token);) {
        char installed[128] = "";
        bool known = false;
        mca_base_component_list_item_t *item;
        OPAL_LIST_FOREACH(item, INSTALLED, mca_base_component_list_item_t)
        {
            const char *name = item->cli_component->mca_component_name;
            size_t used = strlen(installed);
            snprintf(installed + used, sizeof(installed) - used, "%s%s", used ? ", " : "", name);
            known |= names(token, name);
        }
        if (!known) {
            snprintf(cause, MCA_CPC_REASON_MAX,
                     "no connection manager is named \"%.*s\". Installed: %s",
                     MIN(token.length, 60), token.text, installed[0] ? installed : "none");
            return false;
        }
    }
    return true;
}

static void ask(const mca_cpc_component_t *component, const mca_cpc_port_t *port,
                const mca_cpc_host_t *host, mca_cpc_base_offer_t *offer)
{
    const mca_base_component_t *version = &component->cpc_version;
    if (version->mca_type_major_version != MCA_CPC_VERSION_MAJOR ||
        version->mca_type_minor_version > MCA_CPC_VERSION_MINOR) {
        snprintf(offer->reason, sizeof(offer->reason),
                 "it was built for cpc.h %d.%d and this is %d.%d: rebuild it",
                 version->mca_type_major_version, version->mca_type_minor_version,
                 MCA_CPC_VERSION_MAJOR, MCA_CPC_VERSION_MINOR);
        return;
    }
    offer->module = component->cpc_query(port, host, offer->reason);
    if (offer->module && (offer->module->priority < 0 || offer->module->priority > 100 ||
                          offer->module->blob_size > MCA_CPC_BLOB_MAX)) {
        snprintf(offer->reason, sizeof(offer->reason), "its priority or its blob is out of range");
        offer->module->finalize(offer->module);
        offer->module = NULL;
    }
}

static int compare_offers(const void *left, const void *right)
{
    const mca_cpc_base_offer_t *a = left;
    const mca_cpc_base_offer_t *b = right;
    int difference =
        (b->module ? b->module->priority : -1) - (a->module ? a->module->priority : -1);
    return difference ? difference : strcmp(a->name, b->name);
}

unsigned mca_cpc_base_query(const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                            const char *include, const char *exclude, mca_cpc_base_offer_t *offers,
                            unsigned most)
{
    unsigned count = 0;
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, INSTALLED, mca_base_component_list_item_t)
    {
        if (count == most) {
            break;
        }
        mca_cpc_base_offer_t *offer = &offers[count++];
        *offer = (mca_cpc_base_offer_t){.name = item->cli_component->mca_component_name};
        if (!kit_tokens_empty(include) && !listed(include, offer->name)) {
            snprintf(offer->reason, sizeof(offer->reason), "it is not in btl_openib_cpc_include");
        } else if (listed(exclude, offer->name)) {
            snprintf(offer->reason, sizeof(offer->reason), "it is in btl_openib_cpc_exclude");
        } else {
            ask((const mca_cpc_component_t *) item->cli_component, port, host, offer);
        }
    }
    qsort(offers, count, sizeof(*offers), compare_offers);
    return count;
}
