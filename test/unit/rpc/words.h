/* Messages spelt as lists of words. */
#ifndef TEST_RPC_WORDS_H
#define TEST_RPC_WORDS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "opal/mca/common/kit/codec.h"
#include "opal/mca/common/kit/random.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

struct message {
    size_t size;
    uint8_t bytes[8192];
};

static inline void append_words(struct message *message, const uint32_t *words, size_t count)
{
    struct kit_writer writer = {message->bytes, sizeof(message->bytes), message->size, false};
    for (size_t i = 0; i < count; i++) {
        kit_put_u32(&writer, words[i]);
    }
    assert_false(writer.overflow);
    message->size = writer.used;
}

#define APPEND(message, ...)                                                                       \
    append_words(message, (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)
#define SPELL(message, ...) ((message)->size = 0, APPEND(message, __VA_ARGS__))

/* Changes a few bytes, and sometimes cuts the end off. */
static inline void damage(struct message *message, struct kit_prng *prng)
{
    for (uint64_t left = 1 + kit_prng_below(prng, 3); left > 0; left--) {
        uint8_t value = kit_prng_below(prng, 2) ? kit_prng_next(prng) : kit_prng_below(prng, 3);
        message->bytes[kit_prng_below(prng, message->size)] = value;
    }
    if (kit_prng_below(prng, 4) == 0) {
        message->size = kit_prng_below(prng, message->size);
    }
}

#endif
