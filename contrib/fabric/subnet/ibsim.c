#include "contrib/fabric/subnet/ibsim.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"
#include "contrib/fabric/subnet/spawn.h"

#define SIM_MAGIC     0xdeadbeef
#define SWITCH_GUID   (SM_NODE_GUID + 0x100)
#define TOPOLOGY_FILE "ibsim.net"
#define OUTPUT_FILE   "ibsim.out"
#define LINK_OPTIONS  "# lid 0 4xEDR"
#define PATIENCE      (60 * SECOND)

static int control_fd, console_fd;
static uint32_t client_id;

/* The name's length includes a final zero. */
static socklen_t abstract_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "%s", name);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length + 1;
}

int sim_socket(const char *name)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    must(fd < 0 ? fd : bind(fd, (struct sockaddr *) &address, size), "open the socket %s", name);
    return fd;
}

bool sim_socket_connect(int fd, const char *name)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(&address, name);
    return connect(fd, (struct sockaddr *) &address, size) == 0;
}

static void write_topology(void)
{
    FILE *file = fopen(TOPOLOGY_FILE, "we");
    must(file ? 0 : -1, "create " TOPOLOGY_FILE);
    fprintf(file,
            "switchguid=0x%" PRIx64 "\nSwitch %d \"switch\"\n[1] \"sm\"[1] " LINK_OPTIONS "\n",
            SWITCH_GUID, subnet_port_count() + 1);
    for (int i = 0; i < subnet_port_count(); i++) {
        struct place place = subnet_place(i);
        fprintf(file, "[%d] \"device%d\"[%d] " LINK_OPTIONS "\n", FIRST_HOST_SWITCH_PORT + i,
                place.device, place.port);
    }
    fprintf(file, "\ncaguid=0x%" PRIx64 "\nHca 1 \"sm\"\n[1] \"switch\"[1] " LINK_OPTIONS "\n",
            SM_NODE_GUID);
    for (int i = 0; i < subnet_port_count(); i++) {
        struct place place = subnet_place(i);
        const struct device *device = &cluster->devices[place.device];
        if (place.port == 1) {
            fprintf(file, "\ncaguid=0x%" PRIx64 "\nHca %d \"device%d\" # \"node%d soft%d\"\n",
                    device->guid, cluster->port_count, place.device, device->host + 1,
                    device->index);
        }
        fprintf(file, "[%d] \"switch\"[%d] " LINK_OPTIONS "\n", place.port,
                FIRST_HOST_SWITCH_PORT + i);
    }
    must(fclose(file), "write " TOPOLOGY_FILE);
}

bool ibsim_control(struct sim_control *control)
{
    control->magic = SIM_MAGIC;
    control->client = client_id;
    return send(control_fd, control, sizeof(*control), 0) == sizeof(*control) &&
           recv(control_fd, control, sizeof(*control), 0) == sizeof(*control) &&
           control->type != SIM_ERROR;
}

static bool await_ibsim(pid_t pid)
{
    uint64_t deadline = now_ns() + PATIENCE;
    while (!sim_socket_connect(control_fd, "sim:ctl")) {
        if (waitpid(pid, NULL, WNOHANG) == pid || now_ns() > deadline) {
            return false;
        }
        usleep(2000);
    }
    return true;
}

static bool attach(pid_t pid, int packet_fd)
{
    struct sim_control control = {.type = SIM_CONNECT, .connect = {.id = 1, .node = "sm"}};
    struct timeval patience = {.tv_sec = PATIENCE / SECOND};
    control_fd = sim_socket("sim:ctl1");
    setsockopt(control_fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    if (!await_ibsim(pid) || !ibsim_control(&control)) {
        return false;
    }
    client_id = control.connect.id;
    return sim_socket_connect(packet_fd, text("sim:out%u", client_id));
}

int ibsim_start(void)
{
    char *const command[] = {"ibsim", "-s", "-N",   "260",         "-S",
                             "2",     "-P", "1400", TOPOLOGY_FILE, NULL};
    int console[2];
    write_topology();
    must(pipe2(console, O_CLOEXEC), "start ibsim");
    pid_t pid =
        spawn(&(struct program){"ibsim-utils", command, (char *[]){NULL}, console[0], OUTPUT_FILE});
    close(console[0]);
    console_fd = console[1];
    int packet_fd = sim_socket("sim:in1");
    if (!attach(pid, packet_fd)) {
        die_with_output("ibsim has not started", OUTPUT_FILE);
    }
    return packet_fd;
}

void ibsim_set_cable(struct place place, bool plugged)
{
    dprintf(console_fd, "%s \"device%d\"[%d]\n", plugged ? "ReLink" : "Unlink", place.device,
            place.port);
}
