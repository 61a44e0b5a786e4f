/* Contents that depend on a key and on their place, so that stray bytes are seen. */
#ifndef TEST_SIM_PATTERN_H
#define TEST_SIM_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint8_t byte_of(uint64_t key, size_t offset)
{
    return (uint8_t) ((key >> offset % 8 * 8) + offset / 8);
}

static inline void fill(uint8_t *bytes, size_t size, uint64_t key)
{
    for (size_t i = 0; i < size; i++) {
        bytes[i] = byte_of(key, i);
    }
}

static inline bool holds(const uint8_t *bytes, size_t size, uint64_t key)
{
    uint8_t difference = 0;
    for (size_t i = 0; i < size; i++) {
        difference |= bytes[i] ^ byte_of(key, i);
    }
    return difference == 0;
}

#endif
