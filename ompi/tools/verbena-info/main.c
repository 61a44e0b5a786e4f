#include <err.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "opal/mca/common/hca/slab.h"

#include "ompi/tools/verbena-info/info.h"

static const char help[] =
    "Usage: verbena-info [--json]\n"
    "\n"
    "Says whether RDMA would carry an MPI job on this host, and if not, why: each port with the\n"
    "choices that Verbena would make, the locked-memory limit, and what mpirun would load.\n"
    "Set MCA parameters in the environment, as in OMPI_MCA_btl_openib_cpc_include=udcm.\n"
    "\n"
    "  --json       print JSON\n"
    "  --version    print the version\n"
    "  -h, --help   print this text\n";

/* After the survey, which has raised the soft limit to the hard one, as a rank does. */
static void report_locked_memory(struct report *report, const struct info_findings *findings)
{
    uint64_t limit = hca_memlock_limit();
    long long kib = limit != HCA_MEMLOCK_UNLIMITED ? (long long) (limit / 1024) : -1;
    bool enough = !findings->memlock_binds && !findings->memlock_too_low;

    report_open_object(report, "locked_memory", "Locked memory");
    report_number(report, "limit_kib", "limit", kib, " KiB");
    if (kib < 0) {
        report_line(report, "limit", "none");
    }
    report_flag(report, "enough", findings->ports > 0 ? "enough" : NULL, enough);
    report_close(report);
    if (!enough) {
        report_problem(report,
                       "put \"* - memlock unlimited\" in /etc/security/limits.d/rdma.conf and log "
                       "in again; give a batch system's daemon LimitMEMLOCK=infinity.",
                       "locked memory is limited to %lld KiB, which %s.", kib,
                       findings->memlock_too_low ? "is too little for Verbena to start"
                                                 : "slows large messages and limits windows");
    }
}

static void report_all(struct report *report, const struct info_loading *loading)
{
    info_survey_fn *survey = info_load_verbena(loading);
    struct utsname host = {0};
    struct info_findings findings;
    bool ready;

    uname(&host);
    report_open_object(report, NULL, NULL);
    report_string(report, "version", "Verbena", VERBENA_VERSION);
    report_string(report, "open_mpi", "built for Open MPI", VERBENA_OMPI_VERSION);
    report_string(report, "host", "host", host.nodename);
    findings = info_report_ports(report, survey);
    report_locked_memory(report, &findings);
    ready = info_report_loading(report, loading) && findings.usable_ports > 0 &&
            !findings.memlock_too_low;
    report_problems(report);
    report_flag(report, "ready", NULL, ready);
    report_close(report);
    if (!report->json) {
        printf("\nVerbena would %scarry a job from this host.\n", ready ? "" : "not ");
    }
}

int main(int argc, char **argv)
{
    struct report report = {0};
    struct info_loading loading;

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--json") == 0) {
            report.json = true;
        } else if (strcmp(argv[i], "--version") == 0) {
            return puts("verbena-info " VERBENA_VERSION) == EOF;
        } else if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            return fputs(help, stdout) == EOF;
        } else {
            errx(2, "'%s' is not an option; see --help", argv[i]);
        }
    }
    setlocale(LC_CTYPE, "C.UTF-8");
    if (!info_probe_loading(&loading)) {
        errx(1, "Open MPI did not start; see whether ompi_info works");
    }
    report_all(&report, &loading);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        errx(1, "the report could not be written");
    }
    return 0;
}
