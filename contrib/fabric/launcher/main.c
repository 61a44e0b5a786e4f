#include <stdlib.h>

#include "contrib/fabric/launcher/launcher.h"

int main(int argc, char **argv)
{
    static struct options options;
    /* Launchers want an agent of one word, so the cluster has a link named after the subcommand. */
    if (strcmp(program_invocation_short_name, "verbena-rsh") == 0) {
        argv[0] = "rsh";
        return run_subcommand(argc, argv);
    }
    int status = argc > 1 ? run_subcommand(argc - 1, argv + 1) : -1;
    if (status >= 0) {
        return status;
    }
    parse_options(argc, argv, &options);
    return run_cluster(&options);
}
