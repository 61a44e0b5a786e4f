/* Buffers, and the patterns that show whether they arrived intact. */
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

void bench_fail(const char *format, ...)
{
    char text[256];
    va_list arguments;
    int rank;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fprintf(stderr, "verbena-bench: rank %d: %s\n", rank, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *bench_allocate(size_t size)
{
    void *buffer;

    if (posix_memalign(&buffer, (size_t) sysconf(_SC_PAGESIZE), size > 0 ? size : 1) != 0) {
        bench_fail("no memory for a buffer of %zu bytes", size);
    }
    return memset(buffer, 0, size);
}

/* No two words of a buffer are equal, and the first byte differs between neighbouring seeds. */
static uint64_t word_at(size_t offset, uint64_t seed)
{
    return (offset + 1) * 0x9e3779b97f4a7c15 + seed * 0x0101010101010101;
}

void bench_fill(void *buffer, size_t size, uint64_t seed)
{
    char *bytes = buffer;
    size_t offset = 0;
    uint64_t word;

    for (; size - offset >= sizeof(word); offset += sizeof(word)) {
        word = word_at(offset, seed);
        memcpy(bytes + offset, &word, sizeof(word));
    }
    word = word_at(offset, seed);
    memcpy(bytes + offset, &word, size - offset);
}

void bench_verify(const void *buffer, size_t size, uint64_t seed, const char *test)
{
    const char *bytes = buffer;
    size_t offset = 0;
    uint64_t word = word_at(0, seed);

    while (size - offset >= sizeof(word) && memcmp(bytes + offset, &word, sizeof(word)) == 0) {
        offset += sizeof(word);
        word = word_at(offset, seed);
    }
    if (size - offset >= sizeof(word) || memcmp(bytes + offset, &word, size - offset) != 0) {
        bench_fail("%s: wrong data at offset %zu of %zu bytes", test, offset, size);
    }
}
