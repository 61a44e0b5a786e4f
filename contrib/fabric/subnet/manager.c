/* The process that protocol.h describes. */
#include "contrib/fabric/subnet/subnet.h"

#include <infiniband/umad_types.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"
#include "contrib/fabric/subnet/agent.h"
#include "contrib/fabric/subnet/opensm.h"
#include "contrib/fabric/subnet/relay.h"

#define PROBE_INTERVAL (10 * MILLISECOND)
#define LONGEST_SLEEP  (60 * SECOND)

enum {
    BATCH = 64
};

struct source {
    struct mad_port port; /* its place is nowhere, unless it is a host's open port */
    void (*serve)(struct source *source);
};

static int epoll_fd, ibsim_fd;

static bool watch(int fd, void (*serve)(struct source *))
{
    struct source *source = fd < 0 ? NULL : malloc(sizeof(*source));
    if (!source) {
        return false;
    }
    *source = (struct source){.port.fd = fd, .serve = serve};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {source}}) != 0) {
        free(source);
        return false;
    }
    return true; /* NOLINT(clang-analyzer-unix.Malloc): epoll keeps it */
}

static void hang_up(struct source *source)
{
    relay_forget(&source->port);
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, source->port.fd, NULL);
    close(source->port.fd);
    free(source);
}

static void serve_host(struct source *source)
{
    if (!relay_from_host(&source->port)) {
        hang_up(source);
    }
}

static void obey(enum subnet_request request)
{
    if (request == SUBNET_START) {
        opensm_start();
    } else if (request == SUBNET_STOP) {
        opensm_stop();
    } else if (request == SUBNET_PAUSE || request == SUBNET_RESUME) {
        opensm_set_paused(request == SUBNET_PAUSE);
    } else if (request == SUBNET_RELOAD) {
        opensm_reload();
    }
}

static void serve_greeting(struct source *source)
{
    struct subnet_greeting greeting;
    if (recv(source->port.fd, &greeting, sizeof(greeting), MSG_DONTWAIT) != sizeof(greeting)) {
        hang_up(source);
    } else if (greeting.request == SUBNET_OPEN_PORT) {
        source->port.place = greeting.place;
        source->serve = serve_host;
    } else {
        obey(greeting.request);
        struct subnet_status status = {.state = opensm.state, .sm_lid = agent_sm_lid()};
        memcpy(status.hosts, sa_traffic, sizeof(sa_traffic));
        send(source->port.fd, &status, sizeof(status), MSG_DONTWAIT | MSG_NOSIGNAL);
        hang_up(source);
    }
}

static void serve_listener(struct source *source)
{
    int fd = accept4(source->port.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && !watch(fd, serve_greeting)) {
        close(fd);
    }
}

static bool receive(int fd, struct sim_packet *packet)
{
    return recv(fd, packet, sizeof(*packet), MSG_DONTWAIT) == sizeof(*packet);
}

static void serve_opensm(struct source *source)
{
    struct sim_packet packet;
    for (int i = 0; i < BATCH && receive(source->port.fd, &packet); i++) {
        const struct umad_hdr *mad = (const void *) packet.mad;
        if (opensm.state == SM_STOPPED) {
            continue;
        }
        opensm.has_spoken = true;
        if (mad->mgmt_class != UMAD_CLASS_SUBN_ADM) {
            opensm.has_set_a_port |= agent_on_request(&packet);
            send(ibsim_fd, &packet, sizeof(packet), MSG_DONTWAIT);
        } else if (!relay_is_probe_reply(&packet)) {
            relay_from_sa(&packet);
        } else if (opensm.state == SM_STARTING) {
            opensm.state = SM_READY;
        }
    }
}

static void serve_opensm_control(struct source *source)
{
    (void) source;
    opensm_serve_control();
}

static void serve_ibsim(struct source *source)
{
    struct sim_packet packet;
    for (int i = 0; i < BATCH && receive(source->port.fd, &packet); i++) {
        agent_on_response(&packet);
        opensm_send(&packet);
    }
}

static void serve_signal(struct source *source)
{
    struct signalfd_siginfo signal;
    if (read(source->port.fd, &signal, sizeof(signal)) != sizeof(signal)) {
        return;
    }
    opensm_check();
    if (agent_follow_links()) {
        opensm_reload(); /* it ignores the switch's traps when they come too often */
    }
}

static int open_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, LINK_SIGNAL);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int open_listener(void)
{
    struct sockaddr_un address = subnet_address();
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    must(fd < 0 ? fd : bind(fd, (struct sockaddr *) &address, sizeof(address)),
         "open " SUBNET_SOCKET);
    must(listen(fd, SOMAXCONN), "listen on " SUBNET_SOCKET);
    return fd;
}

static void set_up(void)
{
    make_directories(SUBNET_DIR);
    must(chdir(SUBNET_DIR), "enter " SUBNET_DIR);
    must(unshare(CLONE_NEWNET), "keep ibsim's sockets apart from the hosts'");
    epoll_fd = (int) must(epoll_create1(EPOLL_CLOEXEC), "serve the subnet");
    bool watching = watch(open_signals(), serve_signal) && watch(open_listener(), serve_listener);
    cluster->subnet_server = getpid();
    ibsim_fd = ibsim_start();
    opensm_prepare();
    watching = watching && watch(ibsim_fd, serve_ibsim) && watch(opensm.packet_fd, serve_opensm) &&
               watch(opensm.control_fd, serve_opensm_control);
    must(watching ? 0 : -1, "serve the subnet");
    opensm_start();
}

/* Returns when to come back. */
static uint64_t probe_while_starting(uint64_t now)
{
    static uint64_t next_probe;
    if (opensm.state != SM_STARTING) {
        return NEVER;
    }
    if (now >= next_probe) {
        next_probe = now + PROBE_INTERVAL;
        /* The SA also answers for a moment before the first sweep has begun. */
        if (opensm.has_set_a_port && agent_all_active()) {
            relay_probe();
        }
    }
    return next_probe;
}

void subnet_serve(int listening_fd)
{
    set_up();
    must(write(listening_fd, "", 1), "serve the subnet");
    close(listening_fd);
    for (;;) {
        uint64_t now = now_ns();
        uint64_t next_timeout = relay_expire(now), next_probe = probe_while_starting(now);
        uint64_t deadline = MIN(next_timeout, next_probe);
        struct epoll_event events[BATCH];
        int count = epoll_wait(epoll_fd, events, BATCH,
                               (int) (MIN(deadline - now, LONGEST_SLEEP) / MILLISECOND) + 1);
        for (int i = 0; i < count; i++) {
            struct source *source = events[i].data.ptr;
            source->serve(source);
        }
    }
}
