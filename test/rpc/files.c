/* Usage: files MOUNT EXPORT SCENARIO[,SCENARIO...] [NAME=VALUE...]
 * Works on an NFS mount, and compares with the exported folder itself. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/rpc/support.h"

#define MIB ((size_t) 1 << 20)

static int open_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY);
    CHECK(fd >= 0);
    return fd;
}

static int mount_folder(void)
{
    static int fd;
    return fd = fd ? fd : open_folder(test_host);
}

static int export_folder(void)
{
    static int fd;
    return fd = fd ? fd : open_folder(test_port);
}

static void check_file(int folder, const char *name, int flags, struct blob expected)
{
    char *bytes = malloc(expected.length + 1);
    int fd = openat(folder, name, O_RDONLY | flags);
    CHECK(bytes && fd >= 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    /* A direct read asks for exactly this length. */
    CHECK(read(fd, bytes, expected.length) == expected.length &&
          read(fd, bytes + expected.length, 1) == 0);
    CHECK(memcmp(bytes, expected.bytes, expected.length) == 0);
    close(fd);
    free(bytes);
}

static void round_trip(size_t size, int flags)
{
    struct blob blob = pattern(size, size + flags);
    int fd = openat(mount_folder(), "sized", O_WRONLY | O_CREAT | O_TRUNC | flags, 0666);
    CHECK(fd >= 0 && write(fd, blob.bytes, size) == (ssize_t) size && close(fd) == 0);
    check_file(export_folder(), "sized", 0, blob);
    check_file(mount_folder(), "sized", flags, blob);
    free(blob.bytes);
}

static void sizes(void)
{
    const size_t thresholds[] = {1, 400, 1024, 4096, 8192, 65536, 262144, MIB};
    for (size_t i = 0; i < sizeof(thresholds) / sizeof(*thresholds); i++) {
        for (size_t size = thresholds[i] - 1; size <= thresholds[i] + 1; size++) {
            round_trip(size, O_DIRECT);
        }
        round_trip(thresholds[i] + 2, 0);
    }
    round_trip(setting("largest", 4 * MIB + 3), 0);
}

/* The headers take some of the inline threshold, so data leaves it somewhere below. */
static void threshold(void)
{
    size_t limit = setting("inline", 4096);
    for (size_t size = limit - 700; size <= limit + 4; size += setting("step", 1)) {
        round_trip(size, O_DIRECT);
    }
}

static void directory(void)
{
    enum {
        ENTRIES = 5000
    };
    static bool seen[ENTRIES];
    char name[NAME_MAX];
    if (mkdirat(export_folder(), "many", 0777) == 0) {
        for (int i = 0; i < ENTRIES; i++) {
            snprintf(name, sizeof(name), "many/%0*d", 4 + i % 37, i);
            CHECK(mknodat(export_folder(), name, S_IFREG | 0666, 0) == 0);
        }
    }
    DIR *listing = fdopendir(openat(mount_folder(), "many", O_RDONLY | O_DIRECTORY));
    CHECK(listing);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] != '.') {
            unsigned long i = strtoul(entry->d_name, NULL, 10);
            CHECK(i < ENTRIES && !seen[i] && strlen(entry->d_name) == 4 + i % 37);
            seen[i] = true;
            count++;
        }
    }
    CHECK(count == ENTRIES);
    closedir(listing);
}

/* Each link is made on one side and read on the other, so that no cache can answer. */
static void symlinks(void)
{
    const size_t lengths[] = {1, 2, 3, 4, 255, 900, 1025, 3900, 4001, PATH_MAX - 1};
    char name[32], target[PATH_MAX], seen[PATH_MAX];
    for (size_t i = 0; i < 2 * sizeof(lengths) / sizeof(*lengths); i++) {
        size_t length = lengths[i / 2];
        for (size_t at = 0; at < length; at++) {
            target[at] = (char) ('a' + (at + i) % 23);
        }
        target[length] = '\0';
        snprintf(name, sizeof(name), "link.%d.%zu", getpid(), i);
        CHECK(symlinkat(target, i % 2 ? mount_folder() : export_folder(), name) == 0);
        CHECK(readlinkat(i % 2 ? export_folder() : mount_folder(), name, seen, sizeof(seen)) ==
              (ssize_t) length);
        CHECK(memcmp(seen, target, length) == 0);
    }
}

/* They take turns at odd-sized stripes of one file. */
static void writers(void)
{
    enum {
        WRITERS = 8,
        STRIPE = 70001,
        STRIPES = 48
    };
    struct blob blob = pattern((size_t) STRIPE * STRIPES, getpid());
    int fd = openat(mount_folder(), "striped", O_WRONLY | O_CREAT | O_TRUNC | O_DIRECT, 0666);
    CHECK(fd >= 0);
    for (int writer = 0; writer < WRITERS; writer++) {
        if (fork() == 0) {
            for (off_t at = (off_t) writer * STRIPE; at < blob.length; at += WRITERS * STRIPE) {
                CHECK(pwrite(fd, blob.bytes + at, STRIPE, at) == STRIPE);
            }
            _exit(0);
        }
    }
    for (int writer = 0, status; writer < WRITERS; writer++) {
        CHECK(wait(&status) > 0 && status == 0);
    }
    CHECK(close(fd) == 0);
    check_file(export_folder(), "striped", 0, blob);
    check_file(mount_folder(), "striped", O_DIRECT, blob);
    free(blob.bytes);
}

/* Keeps large calls in flight until the file named by "until" appears, and a little longer. */
static void copy(void)
{
    const size_t piece = 2 * MIB, pieces = 8;
    struct blob blob = pattern(piece * pieces, getpid()), seen = pattern(piece, 0);
    int fd = openat(mount_folder(), "copied", O_RDWR | O_CREAT | O_TRUNC | O_DIRECT, 0666);
    CHECK(fd >= 0 && setting_text("until"));
    for (size_t i = 0; i < pieces || access(setting_text("until"), F_OK) != 0; i++) {
        size_t at = i % pieces * piece;
        blob.bytes[at + i]++;
        CHECK(pwrite(fd, blob.bytes + at, piece, at) == (ssize_t) piece);
        CHECK(pread(fd, seen.bytes, piece, at) == (ssize_t) piece);
        CHECK(memcmp(seen.bytes, blob.bytes + at, piece) == 0);
        printf("piece %zu\n", i);
    }
    CHECK(close(fd) == 0);
    check_file(export_folder(), "copied", 0, blob);
    free(blob.bytes);
    free(seen.bytes);
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"sizes", sizes},
                                            {"threshold", threshold},
                                            {"directory", directory},
                                            {"symlinks", symlinks},
                                            {"writers", writers},
                                            {"copy", copy},
                                            {NULL, NULL}};
    return run_scenarios(argc, argv, table);
}
