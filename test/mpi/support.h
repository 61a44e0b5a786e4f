/* What the MPI test programs share. They use nothing but MPI, so they run over any transport. */
#ifndef TEST_MPI_SUPPORT_H
#define TEST_MPI_SUPPORT_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB         ((size_t) 1024)
#define MIB         (1024 * KIB)
#define COUNT_OF(a) (sizeof(a) / sizeof((a)[0]))

extern int world_rank, world_size;

void start_mpi(bool with_threads);

/* Ends the whole job. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define EXPECT(condition, ...) ((condition) ? (void) 0 : fail(__VA_ARGS__))

/* Zeroed, and never NULL. */
void *allocate(size_t bytes);
bool parse_number(const char *text, long *number);
uint64_t next_random(uint64_t *state);

/* A key names the contents of one message: bytes from another message or offset do not match. */
uint64_t key_of(uint64_t a, uint64_t b, uint64_t c);
void fill(void *data, size_t bytes, uint64_t key);
void verify(const void *data, size_t bytes, uint64_t key, const char *what);
void expect_length(const MPI_Status *status, size_t bytes);

/* Memory at a chosen misalignment, between guard bytes that freeing checks. */
struct guarded {
    unsigned char *data, *block;
    size_t bytes;
};
struct guarded guarded_new(size_t bytes, size_t misalignment);
void guarded_free(struct guarded *buffer);

void send_checked(size_t bytes, uint64_t key, int to, int tag, MPI_Comm comm);
void receive_checked(size_t bytes, uint64_t key, int from, int tag, MPI_Comm comm);
/* Sends to and receives from every rank at once; on an intercommunicator, every remote rank. */
void exchange_with_all(size_t bytes, int tag, MPI_Comm comm);

/* The rank half the job away, so on another host if there is one; -1 for the odd one out. */
int partner_rank(void);
int next_rank(void);
int previous_rank(void);

/* Runs the shell command in $CHECK_HOOK, if any: how a test looks at a live job from outside. */
void run_hook(void);

/* These make no MPI call. Flags are files in the working folder, which the ranks must share. */
void sleep_ms(long milliseconds);
void raise_flag(const char *name, int rank, int round);
void await_flag(const char *name, int rank, int round);

#endif
