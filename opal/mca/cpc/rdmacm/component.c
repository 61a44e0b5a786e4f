/* The MCA component and its parameters. */
#include "opal/mca/cpc/rdmacm/rdmacm.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/constants.h"
#include "opal/util/proc.h"
#include "opal/util/show_help.h"

#include "opal/mca/common/kit/tokens.h"

#define HELP_FILE "help-verbena-cpc-rdmacm.txt"

static const struct rdmacm_settings defaults = {
    .priority = 30, .resolve_timeout_ms = 30000, .retry_count = 20};
static struct rdmacm_settings settings;
static char *addressing;

static int register_parameters(void)
{
    settings = defaults;
    addressing = "auto";
    mca_cpc_register_var("connect_rdmacm_priority",
                         "Priority of the rdmacm connection manager, from 0 to 100",
                         MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_5, &settings.priority);
    mca_cpc_register_var("connect_rdmacm_port",
                         "Port number that rdmacm listens on; further ranks of a host take the "
                         "next free ones (0: any)",
                         MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_4, &settings.port);
    mca_cpc_register_var(
        "connect_rdmacm_resolve_timeout",
        "Milliseconds that rdmacm allows for one attempt to resolve an address or a route",
        MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_6, &settings.resolve_timeout_ms);
    mca_cpc_register_var("connect_rdmacm_retry_count",
                         "How often rdmacm tries again when an address or a route does not "
                         "resolve, or the peer's backlog is full",
                         MCA_BASE_VAR_TYPE_INT, OPAL_INFO_LVL_6, &settings.retry_count);
    mca_cpc_register_var("connect_rdmacm_reject_causes_connect_error",
                         "Take a connect error for a rejected request, as some adapters report it",
                         MCA_BASE_VAR_TYPE_BOOL, OPAL_INFO_LVL_9,
                         &settings.reject_causes_connect_error);
    mca_cpc_register_var("connect_rdmacm_addressing",
                         "How rdmacm addresses a port: \"gid\" (AF_IB; InfiniBand only), \"ip\", "
                         "or \"auto\" for the first of these that works",
                         MCA_BASE_VAR_TYPE_STRING, OPAL_INFO_LVL_5, &addressing);
    return OPAL_SUCCESS;
}

/* Every rank has the same parameters, so one speaks for all. It writes to its own stderr, because
 * some versions of PMIx garble what opal_show_help sends to mpirun. */
static void warn(const char *topic, ...)
{
    if (OPAL_PROC_MY_NAME.vpid != 0) {
        return;
    }
    va_list arguments;
    va_start(arguments, topic);
    char *text = opal_show_help_vstring(HELP_FILE, topic, true, arguments);
    va_end(arguments);
    if (text) {
        fputs(text, stderr);
        free(text);
    }
}

static void check_range(const char *name, int *value, int most, int replacement)
{
    if (*value < 0 || *value > most) {
        warn("out-of-range", name, *value, most, replacement);
        *value = replacement;
    }
}

static enum rdmacm_addressing parse_addressing(void)
{
    static const char *const names[] = {
        [RDMACM_BY_ANY] = "auto", [RDMACM_BY_IP] = "ip", [RDMACM_BY_GID] = "gid"};
    const char *rest = addressing;
    struct kit_token word;
    if (!kit_token_next(&rest, &word)) {
        return RDMACM_BY_ANY;
    }
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        if (kit_token_is(word, names[i]) && kit_tokens_empty(rest)) {
            return (enum rdmacm_addressing) i;
        }
    }
    warn("unknown-addressing", addressing);
    return RDMACM_BY_ANY;
}

/* Not at registration: a job that never uses an RDMA port hears nothing from us. */
static void check_settings_once(void)
{
    static bool checked;
    if (checked) {
        return;
    }
    checked = true;
    opal_show_help_add_dir(VERBENA_DATADIR);
    check_range("priority", &settings.priority, 100, settings.priority < 0 ? 0 : 100);
    check_range("port", &settings.port, UINT16_MAX, defaults.port);
    check_range("resolve_timeout", &settings.resolve_timeout_ms, INT_MAX,
                defaults.resolve_timeout_ms);
    check_range("retry_count", &settings.retry_count, INT_MAX, defaults.retry_count);
    /* The kernel refuses a timeout of zero. */
    settings.resolve_timeout_ms += settings.resolve_timeout_ms == 0;
    settings.addressing = parse_addressing();
}

static mca_cpc_module_t *query(const mca_cpc_port_t *port, const mca_cpc_host_t *host,
                               char reason[MCA_CPC_REASON_MAX])
{
    check_settings_once();
    return rdmacm_module_create(port, host, &settings, reason);
}

__attribute__((visibility("default"))) mca_cpc_component_t mca_cpc_rdmacm_component = {
    .cpc_version =
        {
            MCA_CPC_BASE_VERSION_1_0_0,
            .mca_component_name = "rdmacm",
            MCA_BASE_MAKE_VERSION(component, OPAL_MAJOR_VERSION, OPAL_MINOR_VERSION,
                                  OPAL_RELEASE_VERSION),
            .mca_register_component_params = register_parameters,
        },
    .cpc_query = query,
};
