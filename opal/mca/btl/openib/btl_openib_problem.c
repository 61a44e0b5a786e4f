#include "opal/mca/btl/openib/btl_openib_problem.h"

#include "opal/util/show_help.h"

#include "opal/mca/btl/openib/btl_openib_qp.h"
#include "opal/mca/btl/openib/btl_openib_region.h"
#include "opal/mca/btl/openib/btl_openib_spokesman.h"

#define HELP_FILE "help-verbena-btl-openib.txt"

enum {
    MAX_FACTS = 6,
    FACT_SIZE = 1536,
    MAX_WARNINGS = 4,
    NOTICE_SECONDS = 60,
    SPOKESMAN_SECONDS = 10,
};

/* Static, because running out of memory is one of the things to report. */
struct problem {
    const char *topic;
    long occasion;
    char facts[MAX_FACTS][FACT_SIZE];
};

static struct problem warnings[MAX_WARNINGS];
static unsigned warning_count;
static struct problem failure;
static bool failure_shown;
static mca_btl_base_module_error_cb_fn_t error_handler;

static void record(struct problem *problem, const char *topic, const char *const facts[])
{
    problem->topic = topic;
    problem->occasion = 0;
    for (int i = 0; i < MAX_FACTS && facts[i]; i++) {
        snprintf(problem->facts[i], FACT_SIZE, "%s", facts[i]);
    }
    openib_call_application();
}

void openib_warn(const char *topic, const char *const facts[])
{
    if (warning_count < MAX_WARNINGS) {
        record(&warnings[warning_count++], topic, facts);
    }
}

void openib_notice(const char *topic, const char *const facts[])
{
    /* The hosts' clocks agree well enough for this. */
    static long last_occasion;
    long occasion = (long) time(NULL) / NOTICE_SECONDS;
    if (occasion != last_occasion && warning_count < MAX_WARNINGS) {
        record(&warnings[warning_count], topic, facts);
        warnings[warning_count++].occasion = occasion;
        last_occasion = occasion;
    }
}

void openib_fail(const char *topic, const char *const facts[])
{
    if (!failure.topic) {
        record(&failure, topic, facts);
    }
}

bool openib_failed(void)
{
    return failure.topic != NULL;
}

const char *openib_memlock_text(void)
{
    static char text[32];
    uint64_t limit = hca_memlock_limit();
    if (limit == HCA_MEMLOCK_UNLIMITED) {
        return "unlimited";
    }
    snprintf(text, sizeof(text), "%lu KiB", (unsigned long) (limit / 1024));
    return text;
}

void openib_fail_resources(const char *cause)
{
    char qps[64];
    char pinned[32];
    snprintf(qps, sizeof(qps), "%u in this rank; the device allows %d in all", openib_qp_count(),
             openib.device_count ? openib.devices[0]->hca->attr.max_qp : 0);
    snprintf(pinned, sizeof(pinned), "%zu KiB", hca_slab_pinned_bytes() / 1024);
    openib_fail("out of resources", OPENIB_FACTS(cause, qps, pinned, openib_memlock_text()));
}

void openib_print_line(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line) - 1, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    fwrite(line, 1, length + 1, stderr);
}

/* False if another rank speaks for us. */
static bool show(const struct problem *problem)
{
    if (!openib_is_spokesman(problem->topic, problem->occasion)) {
        return false;
    }
    char who[300];
    snprintf(who, sizeof(who), "rank %u on %s", openib.name.vpid, openib.card.host);
    char *text = opal_show_help_string(HELP_FILE, problem->topic, true, who, problem->facts[0],
                                       problem->facts[1], problem->facts[2], problem->facts[3],
                                       problem->facts[4], problem->facts[5]);
    if (text) {
        fputs(text, stderr);
    } else {
        openib_print_line("Verbena (%s): %s: %s", who, problem->topic, problem->facts[0]);
    }
    free(text);
    return true;
}

static bool take_warning(struct problem *problem)
{
    openib_enter();
    bool any = warning_count > 0;
    if (any) {
        *problem = warnings[0];
        memmove(warnings, warnings + 1, --warning_count * sizeof(*warnings));
    }
    openib_leave();
    return any;
}

void openib_problems_show_warnings(void)
{
    struct problem warning;
    while (take_warning(&warning)) {
        show(&warning);
    }
}

void openib_problems_show(void)
{
    openib_problems_show_warnings();
    openib_enter();
    bool ending = failure.topic && error_handler && !failure_shown;
    failure_shown |= ending;
    openib_leave();
    if (ending) {
        if (!show(&failure)) {
            sleep(SPOKESMAN_SECONDS); /* lest our abort kill it before it has spoken */
        }
        error_handler(&openib_module, MCA_BTL_ERROR_FLAGS_FATAL, NULL, NULL);
    }
}

int openib_register_error(mca_btl_base_module_t *module, mca_btl_base_module_error_cb_fn_t handler)
{
    (void) module;
    openib_enter();
    error_handler = handler;
    openib_leave();
    openib_problems_show();
    return OPAL_SUCCESS;
}

void openib_problems_clear(void)
{
    warning_count = 0;
    failure.topic = NULL;
    failure_shown = false;
    error_handler = NULL;
}

void openib_log(int level, const char *format, ...)
{
    if (level > opal_btl_base_framework.framework_verbose) {
        return;
    }
    /* Not opal_output, which takes no lock in a single-threaded program. */
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    openib_print_line("[%s:%u] %.6f btl/openib: %s", openib.card.host, openib.name.vpid,
                      (double) kit_now_ns() / OPENIB_SECOND, line);
}
