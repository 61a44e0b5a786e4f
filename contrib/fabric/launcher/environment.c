/* The environment of everything that runs in the cluster. */
#include <stdlib.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"

#define LIBRARY "libverbena-fabric.so"
#define AGENT   CLUSTER_DIR "/bin/verbena-rsh"
#define SCRATCH CLUSTER_DIR "/tmp"

struct variable {
    const char *name, *value;
};

/* Without these mpirun cannot start a job here, whatever suited the machine outside. */
static const struct variable required[] = {
    {"OMPI_MCA_plm_rsh_agent", AGENT},
    {"PRTE_MCA_plm_ssh_agent", AGENT},
    /* The long name, because Open MPI 5 complains of the short one. */
    {"OMPI_MCA_orte_oob_tcp_if_include", "eth0"},
    {"OMPI_MCA_btl_tcp_if_include", "eth0"},
    {"PRTE_MCA_prte_if_include", "eth0"},
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"PRTE_ALLOW_RUN_AS_ROOT", "1"},
    {"PRTE_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
};

static const struct variable defaults[] = {
    /* Open MPI cannot see that the hosts share their cores. */
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"OMPI_MCA_mpi_yield_when_idle", "1"},
    /* What a killed job leaves here goes away with the cluster, and collides with no other. */
    {"OMPI_MCA_orte_tmpdir_base", SCRATCH},
    {"PRTE_MCA_prte_tmpdir_base", SCRATCH},
    {"OMPI_MCA_btl_vader_backing_directory", SCRATCH},
    {"OMPI_MCA_osc_sm_backing_directory", SCRATCH},
    {"OMPI_MCA_osc_rdma_backing_directory", SCRATCH},
};

static void prepend(const char *name, const char *value)
{
    const char *old = getenv(name);
    char *joined = NULL;
    must(asprintf(&joined, "%s%s%s", value, old && *old ? ":" : "", old ? old : ""), "set %s",
         name);
    must(setenv(name, joined, 1), "set %s", name);
    free(joined);
}

/* Looks beside the program first, so that a build tree and a moved installation both work. */
static const char *find_library(const char *program)
{
    static const char *const places[] = {
        "../lib/verbena",
        "../lib64/verbena",
        ".libs",
        ".",
    };
    int length = (int) (strrchr(program, '/') - program);
    for (size_t i = 0; i < LENGTH(places); i++) {
        const char *path = text("%.*s/%s/" LIBRARY, length, program, places[i]);
        if (access(path, R_OK) == 0) {
            return path;
        }
    }
    must(access(FABRIC_PKGLIBDIR "/" LIBRARY, R_OK), "find " FABRIC_PKGLIBDIR "/" LIBRARY);
    return FABRIC_PKGLIBDIR "/" LIBRARY;
}

void environment_prepare(void)
{
    char program[PATH_MAX] = "";
    must(readlink("/proc/self/exe", program, sizeof(program) - 1), "find this program's file");

    /* These paths go through links because the variables have no way to quote a space or colon. */
    make_directories(CLUSTER_DIR "/bin");
    make_directories(SCRATCH);
    must(symlink(find_library(program), CLUSTER_DIR "/" LIBRARY), "link the library");
    must(symlink(program, CLUSTER_DIR "/bin/verbena-fabric"), "link this program");
    must(symlink(program, AGENT), "link this program");
    prepend("LD_PRELOAD", CLUSTER_DIR "/" LIBRARY);
    if (!getenv("PATH")) {
        prepend("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    prepend("PATH", CLUSTER_DIR "/bin");
    /* AddressSanitizer refuses to start behind any preloaded library. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");

    unsetenv("OMPI_MCA_oob_tcp_if_include");
    unsetenv("PRTE_MCA_oob_tcp_if_include");
    for (size_t i = 0; i < LENGTH(required); i++) {
        must(setenv(required[i].name, required[i].value, 1), "set %s", required[i].name);
    }
    for (size_t i = 0; i < LENGTH(defaults); i++) {
        must(setenv(defaults[i].name, defaults[i].value, 0), "set %s", defaults[i].name);
    }
}
