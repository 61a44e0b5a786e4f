#include "test/sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct world world;

void world_reset(uint64_t seed, bool verbose)
{
    world = (struct world){
        .seed = seed, .prng = {kit_mix_u64(seed)}, .now = 100 * SECOND, .verbose = verbose};
}

bool world_step(void)
{
    struct kit_timer *timer = world.timers.root;
    if (!timer) {
        return false;
    }
    kit_timers_cancel(&world.timers, timer);
    world.now = timer->deadline;
    world.steps++;
    world.digest = kit_mix_u64(world.digest ^ world.now ^ world.prng.state);
    timer->fire(timer);
    return true;
}

void world_run_for(uint64_t duration)
{
    uint64_t until = world.now + duration;
    while (kit_timers_next(&world.timers) <= until) {
        world_step();
    }
    world.now = until;
}

void world_schedule(struct kit_timer *timer, uint64_t delay)
{
    if (!timer->armed || timer->deadline > world.now + delay) {
        kit_timers_arm(&world.timers, timer, world.now + delay);
    }
}

uint64_t draw(uint64_t least, uint64_t most)
{
    return least + kit_prng_below(&world.prng, most - least + 1);
}

uint64_t draw_scale(uint64_t least, uint64_t most)
{
    uint64_t span = most - least;
    unsigned bits = span ? 64 - (unsigned) __builtin_clzll(span / (least ? least : 1) + 1) : 0;
    return draw(least, least + (span >> draw(0, bits ? bits - 1 : 0)));
}

bool chance(unsigned percent)
{
    return draw(0, 99) < percent;
}

bool world_carries(const struct host *from, unsigned from_port, const struct host *to,
                   unsigned to_port)
{
    return (!world.site.isolated_rails || from_port == to_port) &&
           from->links[from_port] == LINK_UP &&
           (to->links[to_port] == LINK_UP || to->links[to_port] == LINK_MUTE);
}

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list arguments)
{
    printf("%.6f ", (double) world.now / SECOND);
    vprintf(format, arguments);
    putchar('\n');
}

void world_log(const char *format, ...)
{
    if (world.verbose) {
        va_list arguments;
        va_start(arguments, format);
        print_line(format, arguments);
        va_end(arguments);
    }
}

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " fails at ", world.seed);
    print_line(format, arguments);
    va_end(arguments);
    fflush(stdout);
    _Exit(1);
}

void *allocate(size_t size)
{
    void *block = calloc(1, size + 1);
    REQUIRE(block, "the simulator is out of memory");
    return block;
}

void *allocate_pages(size_t size)
{
    void *pages;
    REQUIRE(posix_memalign(&pages, (size_t) getpagesize(), size + 1) == 0, "no memory");
    return memset(pages, 0, size + 1);
}
