/* The monotonic clock. */
#ifndef KIT_CLOCK_H
#define KIT_CLOCK_H

#include <limits.h>
#include <stdint.h>
#include <time.h>

/* A deadline that never comes. */
#define KIT_NEVER UINT64_MAX

static inline uint64_t kit_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}

static inline uint64_t kit_now_us(void)
{
    return kit_now_ns() / 1000;
}

/* The timeout for poll() that ends at the deadline, rounded up so that it never ends early. */
static inline int kit_poll_timeout_ms(uint64_t now_us, uint64_t deadline_us)
{
    if (deadline_us == KIT_NEVER) {
        return -1;
    }
    if (deadline_us <= now_us) {
        return 0;
    }
    uint64_t ms = (deadline_us - now_us - 1) / 1000 + 1;
    return ms > INT_MAX ? INT_MAX : (int) ms;
}

#endif
