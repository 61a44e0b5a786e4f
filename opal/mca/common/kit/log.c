#include "opal/mca/common/kit/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static kit_log_fn *log_hook;
static enum kit_log_level log_limit;

void kit_log_set_hook(kit_log_fn *hook, enum kit_log_level most_verbose)
{
    log_hook = hook;
    log_limit = most_verbose;
}

void kit_log(enum kit_log_level level, const char *format, ...)
{
    if (!log_hook || level > log_limit) {
        return;
    }
    int saved_errno = errno;
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    log_hook(level, line);
    errno = saved_errno;
}
