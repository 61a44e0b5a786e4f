/* Random numbers: unpredictable ones from the kernel, and a repeatable stream from a seed. */
#ifndef KIT_RANDOM_H
#define KIT_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* For tokens and sequence numbers. */
uint64_t kit_random_u64(void);

/* SplitMix64, for tests and jitter. Any state is a valid seed. */
struct kit_prng {
    uint64_t state;
};

/* A bijection in which every input bit affects every output bit. */
static inline uint64_t kit_mix_u64(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

static inline uint64_t kit_prng_next(struct kit_prng *prng)
{
    prng->state += UINT64_C(0x9e3779b97f4a7c15);
    return kit_mix_u64(prng->state);
}

/* From 0 to bound - 1; 0 if the bound is 0. */
static inline uint64_t kit_prng_below(struct kit_prng *prng, uint64_t bound)
{
    return bound ? kit_prng_next(prng) % bound : 0;
}

void kit_prng_fill(struct kit_prng *prng, void *bytes, size_t size);

#endif
