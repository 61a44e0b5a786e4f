#include "contrib/fabric/subnet/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"

#define TAIL_SIZE 1500

static void find_program(const struct program *program, char path[PATH_MAX])
{
    char *folders;
    must(asprintf(&folders, "%s:/usr/local/sbin:/usr/sbin", getenv("PATH")), "search PATH");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        snprintf(path, PATH_MAX, "%s/%s", folder, program->command[0]);
        if (folder[0] == '/' && access(path, X_OK) == 0) {
            free(folders);
            return;
        }
    }
    die(EXIT_FABRIC, "--opensm needs %s; install the package %s", program->command[0],
        program->package);
}

pid_t spawn(const struct program *program)
{
    char path[PATH_MAX];
    find_program(program, path);
    pid_t parent = getpid(), child = (pid_t) must(fork(), "start %s", path);
    if (child > 0) {
        return child;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int output = open(program->output_file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    int input = program->input >= 0 ? program->input : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (getppid() == parent && dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0) {
        execve(path, program->command, program->environment);
    }
    die(EXIT_CANNOT_RUN, "cannot run %s: %s", path, strerror(errno));
}

void report_with_output(const char *problem, const char *output_file)
{
    char tail[TAIL_SIZE + 1] = "";
    FILE *file = fopen(output_file, "re");
    if (file) {
        fseek(file, -TAIL_SIZE, SEEK_END); /* stays at the start of a shorter file */
        tail[fread(tail, 1, TAIL_SIZE, file)] = '\0';
        fclose(file);
    }
    fprintf(stderr, "verbena-fabric: %s. %s ends with:\n%s\n", problem, output_file, tail);
}

void die_with_output(const char *problem, const char *output_file)
{
    report_with_output(problem, output_file);
    _exit(EXIT_FABRIC);
}
