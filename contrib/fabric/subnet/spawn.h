/* Starting the programs that the subnet needs. */
#ifndef FABRIC_SUBNET_SPAWN_H
#define FABRIC_SUBNET_SPAWN_H

#include <sys/types.h>

struct program {
    const char *package;
    char *const *command;
    char *const *environment; /* all of it */
    int input;                /* or -1 */
    const char *output_file;
};

/* Runs a program from PATH or an sbin folder until we end. If it is missing, that is now. */
pid_t spawn(const struct program *program);

/* Says what went wrong, with the end of a program's output. */
void report_with_output(const char *problem, const char *output_file);
_Noreturn void die_with_output(const char *problem, const char *output_file);

#endif
