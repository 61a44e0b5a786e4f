/* Turning a failed call into a negative errno. */
#ifndef KIT_ERROR_H
#define KIT_ERROR_H

#include <errno.h>

/* After a call that failed. Some providers fail without setting errno, so clear it before the call:
 * the result is then never 0, and never an earlier call's error. */
static inline int kit_last_error(void)
{
    int error = errno;
    return error > 0 ? -error : -EIO;
}

/* For a verb's status. Providers variously return errno, its negative, or -1 with errno set. */
static inline int kit_status_error(int status)
{
    if (status == -1) {
        return kit_last_error();
    }
    return status > 0 ? -status : status;
}

#endif
