#include "opal/mca/btl/openib/btl_openib_survey.h"

#include <ftw.h>

#include "opal/util/opal_environ.h"

#include "opal/mca/btl/openib/btl_openib_module.h"
#include "opal/mca/btl/openib/btl_openib_port.h"
#include "opal/mca/btl/openib/btl_openib_problem.h"

typedef void visit_fn(const struct mca_btl_openib_survey_port *port, void *context);

static void visit_ports(visit_fn *visit, void *context)
{
    kit_list_for_each (node, &openib_all_ports) {
        const struct openib_port *port = kit_container_of(node, struct openib_port, node);
        struct mca_btl_openib_survey_cpc cpcs[OPENIB_MAX_CPCS];
        struct mca_btl_openib_survey_port entry = {
            .name = port->hca.name,
            .port = port->hca.number > 0 ? &port->hca : NULL,
            .problem = port->declined[0] ? port->declined : NULL,
            .cpcs = cpcs,
            .cpc_count = (int) port->offer_count,
        };
        for (unsigned i = 0; i < port->offer_count; i++) {
            const mca_cpc_base_offer_t *offer = &port->offers[i];
            cpcs[i] = (struct mca_btl_openib_survey_cpc){
                offer->name, offer->module ? offer->module->priority : -1, offer->reason};
        }
        visit(&entry, context);
    }
}

static void end_no_job(mca_btl_base_module_t *module, int32_t flags, opal_proc_t *proc, char *text)
{
    (void) module, (void) flags, (void) proc, (void) text;
}

static enum mca_btl_openib_verdict survey(visit_fn *visit, void *context)
{
    if (!openib_ports_present()) {
        return MCA_BTL_OPENIB_SURVEYED;
    }
    if (!openib_choose_ports()) {
        openib_register_error(&openib_module, end_no_job);
        return MCA_BTL_OPENIB_BAD_SETTINGS;
    }
    openib_problems_show_warnings();
    visit_ports(visit, context);
    return openib_enough_lockable_memory() ? MCA_BTL_OPENIB_SURVEYED
                                           : MCA_BTL_OPENIB_MEMLOCK_TOO_LOW;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void) status, (void) type, (void) place;
    return remove(path);
}

enum mca_btl_openib_verdict mca_btl_openib_survey(visit_fn *visit, void *context)
{
    /* XRC domains live in the job's folder, so this stands in for one. */
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s/verbena-survey.XXXXXX", opal_tmp_directory());
    opal_process_info.job_session_dir = mkdtemp(folder);
    openib.card.host = opal_process_info.nodename;
    openib.card.token = kit_random_u64();

    enum mca_btl_openib_verdict verdict = survey(visit, context);
    openib_shut_down();
    openib_problems_clear();

    if (opal_process_info.job_session_dir) {
        nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
        opal_process_info.job_session_dir = NULL;
    }
    return verdict;
}
