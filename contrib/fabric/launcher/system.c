#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"

void die(int status, const char *format, ...)
{
    va_list arguments;
    char message[1024];
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fprintf(stderr, "verbena-fabric: %s\n", message);
    _exit(status);
}

long must(long result, const char *format, ...)
{
    if (result < 0) {
        const char *reason = strerror(errno);
        va_list arguments;
        char action[PATH_MAX];
        va_start(arguments, format);
        vsnprintf(action, sizeof(action), format, arguments);
        va_end(arguments);
        die(EXIT_FABRIC, "cannot %s: %s", action, reason);
    }
    return result;
}

const char *text(const char *format, ...)
{
    static _Thread_local char buffers[8][PATH_MAX];
    static _Thread_local unsigned next;
    char *buffer = buffers[next++ % LENGTH(buffers)];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length >= PATH_MAX) {
        die(EXIT_FABRIC, "this is too long: %.100s...", buffer);
    }
    return buffer;
}

static void make_parents(const char *path)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof(parent), "%s", path);
    *strrchr(parent, '/') = '\0';
    make_directories(parent);
}

void make_directories(const char *path)
{
    if (mkdir(path, 0755) == 0 || errno == EEXIST) {
        return;
    }
    if (errno == ENOENT) {
        make_parents(path);
    }
    must(mkdir(path, 0755), "create %s", path);
}

void write_file(const char *path, const char *format, ...)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int fd = open(path, flags, 0644);
    if (fd < 0 && errno == ENOENT) {
        make_parents(path);
        fd = open(path, flags, 0644);
    }
    must(fd, "create %s", path);
    va_list arguments;
    va_start(arguments, format);
    must(vdprintf(fd, format, arguments), "write %s", path);
    va_end(arguments);
    close(fd);
}

void mount_tmpfs(const char *path)
{
    must(mount("verbena-fabric", path, "tmpfs", MS_NOSUID, "mode=755"), "mount a tmpfs on %s",
         path);
}

void mount_bind(const char *from, const char *to)
{
    must(mount(from, to, NULL, MS_BIND | MS_REC, NULL), "mount %s on %s", from, to);
}

void execute(char **command)
{
    execvp(command[0], command);
    die(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", command[0],
        strerror(errno));
}
