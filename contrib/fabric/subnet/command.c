#include "contrib/fabric/subnet/subnet.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"
#include "contrib/fabric/subnet/protocol.h"
#include "contrib/fabric/subnet/spawn.h"

#define START_PATIENCE (120 * SECOND)
#define LID_FILE       SUBNET_DIR "/guid2lid"

void subnet_prepare(void)
{
    if (cluster->link != LINK_IB || cluster->rails == RAILS_ISOLATED ||
        cluster->rails == RAILS_CROSSED) {
        die(EXIT_USAGE, "--opensm manages one InfiniBand subnet: it needs --link ib, and rails "
                        "that are not apart");
    }
    if (subnet_port_count() > MAX_SUBNET_PORTS) {
        die(EXIT_USAGE, "--opensm takes at most %d ports, not %d", MAX_SUBNET_PORTS,
            subnet_port_count());
    }
    cluster->has_sm = true;
    for (int i = 0; i < subnet_port_count(); i++) {
        struct port *port = place_port(subnet_place(i));
        port->lid = port->sm_lid = 0;
        port->awaits_sm = true;
    }
}

static struct subnet_status request(enum subnet_request kind)
{
    struct subnet_status status;
    int fd = subnet_connect(kind, (struct place){0, 0});
    if (fd < 0 || recv(fd, &status, sizeof(status), 0) != sizeof(status)) {
        die(EXIT_FABRIC, "the subnet is not being served");
    }
    close(fd);
    return status;
}

static void start_sm(void)
{
    uint64_t deadline = now_ns() + START_PATIENCE;
    request(SUBNET_RESUME);
    enum sm_state state = request(SUBNET_START).state;
    while (state == SM_STARTING && now_ns() < deadline) {
        usleep(5000);
        state = request(SUBNET_STATUS).state;
    }
    if (state != SM_READY) {
        die_with_output("OpenSM has not brought the subnet up", SUBNET_DIR "/opensm.log");
    }
}

void subnet_launch(void)
{
    /* An orphan in a session of its own, so that the user's command neither waits for it nor
     * shares its signals. It writes to the pipe when it listens. */
    int listening[2];
    must(pipe2(listening, O_CLOEXEC), "start the subnet");
    pid_t go_between = (pid_t) must(fork(), "start the subnet");
    if (go_between == 0) {
        if (must(fork(), "start the subnet") == 0) {
            setsid();
            subnet_serve(listening[1]);
        }
        _exit(EXIT_SUCCESS);
    }
    waitpid(go_between, NULL, 0);
    close(listening[1]);
    if (read(listening[0], &(char){0}, 1) != 1) {
        _exit(EXIT_FABRIC); /* it has said why */
    }
    close(listening[0]);
    start_sm();
}

static void print_status(void)
{
    static const char *const states[] = {"stopped", "starting", "ready", "paused"};
    struct subnet_status status = request(SUBNET_STATUS);
    printf("sm=%s lid=%u folder=" SUBNET_DIR "\n", states[status.state], status.sm_lid);
    for (int host = 0; host < cluster->host_count; host++) {
        const struct sa_traffic *sent = &status.hosts[host];
        printf("host=node%d path_queries=%" PRIu64 " joins=%" PRIu64 " other_queries=%" PRIu64
               " unanswered=%" PRIu64 "\n",
               host + 1, sent->paths, sent->joins, sent->others, sent->unanswered);
    }
}

static uint64_t guid_named(const char *name)
{
    struct target target;
    if (strcmp(name, "sm") == 0) {
        return SM_NODE_GUID + 1;
    }
    const char *complaint = parse_target(name, &target);
    if (complaint || target.host == EVERY) {
        die(EXIT_USAGE, "%s: %s", name, complaint ? complaint : "expected one port");
    }
    const struct device *device =
        host_device(target.host, target.device == EVERY ? 0 : target.device);
    return device->ports[target.port == EVERY ? 0 : target.port - 1].guid;
}

/* OpenSM's record of the LIDs that it has given out, changed for one port. */
static char *lids_with(uint64_t guid, unsigned lid)
{
    char *lines = NULL, line[128];
    size_t size = 0;
    FILE *old = fopen(LID_FILE, "re"), *new = open_memstream(&lines, &size);
    must(old && new ? 0 : -1, "read " LID_FILE);
    while (fgets(line, sizeof(line), old)) {
        char *rest;
        if (strtoull(line, &rest, 0) == guid) {
            continue;
        }
        if (strtoul(rest, NULL, 0) == lid) {
            die(EXIT_USAGE, "LID %u is taken by the port %.18s", lid, line);
        }
        fputs(line, new);
    }
    fprintf(new, "0x%016" PRIx64 " 0x%04x 0x%04x\n\n", guid, lid, lid);
    fclose(old);
    must(fclose(new), "read " LID_FILE);
    return lines;
}

static void change_lid(const char *name, const char *number)
{
    int64_t lid;
    const char *complaint = parse_number(number, 1, MAX_SUBNET_LID, &lid);
    if (complaint) {
        die(EXIT_USAGE, "%s: %s", number, complaint);
    }
    char *lines = lids_with(guid_named(name), lid);
    request(SUBNET_STOP);
    write_file(LID_FILE, "%s", lines);
    free(lines);
    start_sm();
}

int command_sm(char **arguments)
{
    static const char *const plain[] = {[SUBNET_STOP] = "stop",
                                        [SUBNET_PAUSE] = "pause",
                                        [SUBNET_RESUME] = "resume",
                                        [SUBNET_RELOAD] = "reload"};
    if (!cluster->has_sm) {
        die(EXIT_USAGE, "this cluster was started without --opensm");
    }
    const char *verb = arguments[1] ? "" : arguments[0];
    for (size_t kind = SUBNET_STOP; kind < LENGTH(plain); kind++) {
        if (strcmp(verb, plain[kind]) == 0) {
            request(kind);
            return EXIT_SUCCESS;
        }
    }
    if (strcmp(verb, "status") == 0) {
        print_status();
    } else if (strcmp(verb, "start") == 0) {
        start_sm();
    } else if (strcmp(verb, "restart") == 0) {
        request(SUBNET_STOP);
        start_sm();
    } else if (strcmp(arguments[0], "lid") == 0 && arguments[1] && arguments[2]) {
        change_lid(arguments[1], arguments[2]);
    } else {
        die(EXIT_USAGE, "usage: verbena-fabric sm " SM_SYNTAX);
    }
    return EXIT_SUCCESS;
}
