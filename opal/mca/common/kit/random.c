#include "opal/mca/common/kit/random.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "opal/mca/common/kit/clock.h"

/* Where getrandom is filtered out or not yet seeded: the bytes that the kernel gave at exec. */
static uint64_t random_without_system_call(void)
{
    static atomic_uint_fast64_t calls;
    uint64_t seed[2] = {0};
    const void *from_exec = (const void *) getauxval(AT_RANDOM);
    if (from_exec) {
        memcpy(seed, from_exec, sizeof(seed));
    }
    uint64_t value = kit_mix_u64(seed[0] ^ kit_now_ns()) ^ (uint64_t) getpid();
    return kit_mix_u64(value + kit_mix_u64(seed[1] + calls++));
}

uint64_t kit_random_u64(void)
{
    uint64_t value;
    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == (ssize_t) sizeof(value)) {
        return value;
    }
    return random_without_system_call();
}

void kit_prng_fill(struct kit_prng *prng, void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = kit_prng_next(prng);
        memcpy((char *) bytes + done, &word,
               size - done < sizeof(word) ? size - done : sizeof(word));
    }
}
