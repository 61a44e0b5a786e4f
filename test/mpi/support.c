#include "test/mpi/support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define GUARD_BYTES     64
#define GUARD_VALUE     0xa5
#define PATTERN_STEP    0x9e3779b97f4a7c15ULL
#define FLAG_POLL_MS    5
#define FLAG_TIMEOUT_MS 60000

int world_rank, world_size;

void start_mpi(bool with_threads)
{
    int wanted = with_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init_thread(NULL, NULL, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    EXPECT(provided >= wanted, "MPI_THREAD_MULTIPLE was refused");
}

void fail(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED on rank %d: %s\n", world_rank, text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    EXPECT(memory, "cannot allocate %zu bytes", bytes);
    return memory;
}

bool parse_number(const char *text, long *number)
{
    char *end;
    errno = 0;
    *number = strtol(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && *number >= 0;
}

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += PATTERN_STEP;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31);
}

uint64_t key_of(uint64_t a, uint64_t b, uint64_t c)
{
    b ^= next_random(&a);
    c ^= next_random(&b);
    return next_random(&c);
}

void fill(void *data, size_t bytes, uint64_t key)
{
    unsigned char *at = data;
    for (; bytes >= sizeof(key); at += sizeof(key), bytes -= sizeof(key), key += PATTERN_STEP) {
        memcpy(at, &key, sizeof(key));
    }
    memcpy(at, &key, bytes);
}

void verify(const void *data, size_t bytes, uint64_t key, const char *what)
{
    const unsigned char *actual = data;
    unsigned char expected[sizeof(key)];
    size_t at = 0;
    while (bytes - at >= sizeof(key) && memcmp(actual + at, &key, sizeof(key)) == 0) {
        at += sizeof(key);
        key += PATTERN_STEP;
    }
    memcpy(expected, &key, sizeof(key));
    for (size_t i = 0; i < sizeof(key) && at + i < bytes; i++) {
        EXPECT(actual[at + i] == expected[i], "%s: byte %zu of %zu is 0x%02x, not 0x%02x", what,
               at + i, bytes, actual[at + i], expected[i]);
    }
}

void expect_length(const MPI_Status *status, size_t bytes)
{
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    EXPECT((size_t) count == bytes, "%d bytes came from rank %d with tag %d, not %zu", count,
           status->MPI_SOURCE, status->MPI_TAG, bytes);
}

struct guarded guarded_new(size_t bytes, size_t misalignment)
{
    size_t before = GUARD_BYTES + misalignment;
    unsigned char *block = allocate(before + bytes + GUARD_BYTES);
    memset(block, GUARD_VALUE, before);
    memset(block + before + bytes, GUARD_VALUE, GUARD_BYTES);
    return (struct guarded){.data = block + before, .block = block, .bytes = bytes};
}

void guarded_free(struct guarded *buffer)
{
    for (size_t i = 0; i < GUARD_BYTES; i++) {
        EXPECT(*(buffer->data - 1 - i) == GUARD_VALUE &&
                   buffer->data[buffer->bytes + i] == GUARD_VALUE,
               "memory beside a buffer of %zu bytes was overwritten", buffer->bytes);
    }
    free(buffer->block);
}

void send_checked(size_t bytes, uint64_t key, int to, int tag, MPI_Comm comm)
{
    struct guarded buffer = guarded_new(bytes, key % 16);
    fill(buffer.data, bytes, key);
    MPI_Send(buffer.data, bytes, MPI_BYTE, to, tag, comm);
    /* The buffer is ours again: a transport that still reads it delivers these bytes. */
    fill(buffer.data, bytes, ~key);
    guarded_free(&buffer);
}

void receive_checked(size_t bytes, uint64_t key, int from, int tag, MPI_Comm comm)
{
    struct guarded buffer = guarded_new(bytes, key / 16 % 16);
    MPI_Status status;
    MPI_Recv(buffer.data, bytes, MPI_BYTE, from, tag, comm, &status);
    expect_length(&status, bytes);
    verify(buffer.data, bytes, key, "a message");
    guarded_free(&buffer);
}

void exchange_with_all(size_t bytes, int tag, MPI_Comm comm)
{
    int rank, peers, is_inter;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);

    struct guarded out = guarded_new(bytes * peers, 1), in = guarded_new(bytes * peers, 3);
    MPI_Request *requests = allocate(2 * peers * sizeof(MPI_Request));
    for (int peer = 0; peer < peers; peer++) {
        fill(out.data + peer * bytes, bytes, key_of(rank, peer, tag));
        MPI_Isend(out.data + peer * bytes, bytes, MPI_BYTE, peer, tag, comm, &requests[peer]);
    }
    for (int peer = 0; peer < peers; peer++) {
        MPI_Irecv(in.data + peer * bytes, bytes, MPI_BYTE, peer, tag, comm,
                  &requests[peers + peer]);
    }
    MPI_Waitall(2 * peers, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < peers; peer++) {
        verify(in.data + peer * bytes, bytes, key_of(peer, rank, tag), "an exchange with all");
    }
    free(requests);
    guarded_free(&in);
    guarded_free(&out);
}

int partner_rank(void)
{
    int half = world_size / 2;
    return world_rank < 2 * half ? (world_rank + half) % (2 * half) : -1;
}

int next_rank(void)
{
    return (world_rank + 1) % world_size;
}

int previous_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}

void run_hook(void)
{
    const char *command = getenv("CHECK_HOOK");
    EXPECT(!command || system(command) == 0, "this failed: %s", command);
}

void sleep_ms(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

static const char *flag_path(const char *name, int rank, int round)
{
    static char path[64];
    snprintf(path, sizeof(path), "flag.%s.%d.%d", name, rank, round);
    return path;
}

/* By renaming, since on some shared file systems creating a file fails if it is removed at once. */
void raise_flag(const char *name, int rank, int round)
{
    char draft[80];
    snprintf(draft, sizeof(draft), "%s.new", flag_path(name, rank, round));
    FILE *file = fopen(draft, "w");
    EXPECT(file && fclose(file) == 0 && rename(draft, flag_path(name, rank, round)) == 0,
           "cannot create a file in the working folder: %s", strerror(errno));
}

void await_flag(const char *name, int rank, int round)
{
    for (int waited = 0; unlink(flag_path(name, rank, round)) != 0; waited += FLAG_POLL_MS) {
        EXPECT(waited < FLAG_TIMEOUT_MS,
               "%s, round %d: rank %d cannot go on while this rank stays outside MPI", name, round,
               rank);
        sleep_ms(FLAG_POLL_MS);
    }
}
