/* A client of ibacm that keeps many requests open at once, each on its own connection. */
#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/mca/common/kit/clock.h"
#include "test/acm/question.h"

static const char usage[] =
    "Usage: ask [-p CONNECTIONS] [-r ROUNDS] [-n] [-t] SOURCE DESTINATION...\n"
    "Prints \"DESTINATION ok dgid=... dlid=...\" or \"DESTINATION STATUS\" for each request.\n"
    "A destination is a name, an IP address, lid:N or gid:GID.\n"
    "  -n  sets the no-delay flag    -t  prints only the time taken, in microseconds\n";

struct run {
    char **destinations;
    struct acm_msg *questions;
    long count, total, asked, failed;
    bool only_time;
};

static int connect_to_daemon(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/run/ibacm.sock"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *) &address, sizeof(address)) != 0) {
        err(2, "%s", address.sun_path);
    }
    /* The daemon accepts one connection a turn; that is not to be timed. */
    struct acm_msg message = {
        .hdr = {ACM_VERSION, ACM_OP_PERF_QUERY, .length = htobe16(ACM_MSG_HDR_LENGTH)}};
    if (send(fd, &message, ACM_MSG_HDR_LENGTH, 0) < 0 ||
        recv(fd, &message, sizeof(message), 0) <= 0) {
        err(2, "the daemon does not answer");
    }
    return fd;
}

static void ask_next(struct run *run, int fd)
{
    if (run->asked == run->total) {
        return;
    }
    struct acm_msg *question = &run->questions[run->asked % run->count];
    question->hdr.tid = run->asked++ % run->count;
    if (send(fd, question, question->hdr.length, 0) < 0) {
        err(2, "send");
    }
}

static void print_answer(const char *destination, const struct acm_msg *answer)
{
    static const char *const statuses[] = {"ok", "ENOMEM",   "EINVAL",    "ENODATA",
                                           "4",  "ENOTCONN", "ETIMEDOUT", "ESRCADDR"};
    uint8_t status = answer->hdr.status;
    printf("%s %s", destination, status <= ACM_STATUS_ESRCADDR ? statuses[status] : "error");
    if (status == ACM_STATUS_SUCCESS) {
        struct acm_ep_addr_data field;
        const struct ibv_path_record *path = &field.info.path;
        char gid[INET6_ADDRSTRLEN];
        memcpy(&field, answer->data, sizeof(field));
        printf(" dgid=%s dlid=%u slid=%u pkey=0x%04x sl=%u mtu=%u rate=%u flags=0x%x",
               inet_ntop(AF_INET6, &path->dgid, gid, sizeof(gid)), be16toh(path->dlid),
               be16toh(path->slid), be16toh(path->pkey), be16toh(path->qosclass_sl) & 0xf,
               path->mtu & 0x3f, path->rate & 0x3f, field.flags);
    }
    putchar('\n');
}

static void take_answer(struct run *run, int fd)
{
    struct acm_msg answer;
    ssize_t size = recv(fd, &answer, sizeof(answer), 0);
    if (size < ACM_MSG_HDR_LENGTH || size != answer.hdr.length ||
        (answer.hdr.opcode & ACM_OP_MASK) != ACM_OP_RESOLVE ||
        answer.hdr.tid >= (uint64_t) run->count) {
        errx(2, "no answer, or a malformed one");
    }
    run->failed += answer.hdr.status != ACM_STATUS_SUCCESS;
    if (!run->only_time) {
        print_answer(run->destinations[answer.hdr.tid], &answer);
    }
}

static void ask_all(struct run *run, int connections)
{
    int fds[connections], epoll_fd = epoll_create1(0);
    for (int i = 0; i < connections; i++) {
        fds[i] = connect_to_daemon();
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fds[i], &(struct epoll_event){EPOLLIN, {.fd = fds[i]}});
    }
    uint64_t start = kit_now_us();
    for (int i = 0; i < connections; i++) {
        ask_next(run, fds[i]);
    }
    for (long answered = 0; answered < run->total;) {
        struct epoll_event events[64];
        int ready = epoll_wait(epoll_fd, events, 64, -1);
        for (int i = 0; i < ready; i++, answered++) {
            take_answer(run, events[i].data.fd);
            ask_next(run, events[i].data.fd);
        }
    }
    if (run->only_time) {
        printf("%llu\n", (unsigned long long) (kit_now_us() - start));
    }
}

int main(int argc, char **argv)
{
    struct run run = {0};
    int connections = 1, rounds = 1, option;
    uint32_t flags = 0;
    while ((option = getopt(argc, argv, "p:r:nt")) > 0 && option != '?') {
        connections = option == 'p' ? atoi(optarg) : connections;
        rounds = option == 'r' ? atoi(optarg) : rounds;
        flags |= option == 'n' ? ACM_FLAGS_NODELAY : 0;
        run.only_time |= option == 't';
    }
    if (option > 0 || argc - optind < 2 || connections < 1 || connections > 900) {
        fputs(usage, stderr);
        return 2;
    }
    run.destinations = argv + optind + 1;
    run.count = argc - optind - 1;
    run.total = run.count * rounds;
    run.questions = calloc(run.count, sizeof(*run.questions));
    for (long i = 0; i < run.count; i++) {
        run.questions[i] = question_for(argv[optind], run.destinations[i], flags);
    }
    ask_all(&run, connections);
    free(run.questions);
    return run.failed > 0;
}
