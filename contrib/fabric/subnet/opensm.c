#include "contrib/fabric/subnet/opensm.h"

#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "contrib/fabric/launcher/launcher.h"
#include "contrib/fabric/subnet/spawn.h"

#define SOCKET_STEM "tap"
#define OUTPUT_FILE "opensm.out"

struct opensm opensm;
static char preload[PATH_MAX];
static enum sm_state state_before_pause;

void opensm_prepare(void)
{
    glob_t found;
    if (glob("/usr/{local/,}lib*/{*-linux-*/,}umad2sim/libumad2sim.so", GLOB_BRACE, NULL, &found)) {
        die(EXIT_FABRIC, "--opensm needs libumad2sim.so; install the package libumad2sim0");
    }
    snprintf(preload, sizeof(preload), "LD_PRELOAD=%s", found.gl_pathv[0]);
    globfree(&found);

    opensm.control_fd = sim_socket(SOCKET_STEM ":ctl");
    opensm.packet_fd = sim_socket(SOCKET_STEM ":out0");
    write_file("opensm.conf",
               "force_log_flush TRUE\ntransaction_timeout 2000\nlong_transaction_timeout 2000\n");
    write_file("partitions.conf", "Default=0x7fff, ipoib : ALL=full;\n");
}

void opensm_start(void)
{
    char *const command[] = {"opensm",          "-F", "opensm.conf", "-P",
                             "partitions.conf", "-f", "opensm.log",  NULL};
    char *const environment[] = {preload,
                                 "IBSIM_SOCKNAME=" SOCKET_STEM,
                                 "SIM_HOST=sm",
                                 "OSM_TMP_DIR=" SUBNET_DIR,
                                 "OSM_CACHE_DIR=" SUBNET_DIR,
                                 NULL};
    if (opensm.state == SM_STOPPED) {
        opensm.has_spoken = opensm.has_set_a_port = false;
        opensm.pid = spawn(&(struct program){"opensm", command, environment, -1, OUTPUT_FILE});
        opensm.state = SM_STARTING;
    }
}

static void note_end(void)
{
    opensm.state = SM_STOPPED;
    ibsim_control(&(struct sim_control){.type = SIM_SET_IS_SM, .is_sm = false});
}

/* Like a crash. Asked politely, it takes seconds. */
void opensm_stop(void)
{
    if (opensm.state != SM_STOPPED) {
        kill(opensm.pid, SIGKILL);
        waitpid(opensm.pid, NULL, 0);
        note_end();
    }
}

void opensm_check(void)
{
    if (opensm.state != SM_STOPPED && waitpid(opensm.pid, NULL, WNOHANG) == opensm.pid) {
        report_with_output("OpenSM has ended", OUTPUT_FILE);
        note_end();
    }
}

void opensm_set_paused(bool paused)
{
    if (opensm.state == SM_STOPPED || paused == (opensm.state == SM_PAUSED)) {
        return;
    }
    kill(opensm.pid, paused ? SIGSTOP : SIGCONT);
    if (paused) {
        waitid(P_PID, opensm.pid, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT);
        state_before_pause = opensm.state;
    }
    opensm.state = paused ? SM_PAUSED : state_before_pause;
}

void opensm_reload(void)
{
    /* While it starts, it has no handler for the signal yet. */
    if (opensm.state == SM_READY) {
        kill(opensm.pid, SIGHUP);
    }
}

/* Every OpenSM in turn is client 0 here, and shares our one place on ibsim. */
static bool serve(struct sim_control *control)
{
    if (control->type == SIM_CONNECT) {
        const char *name = text(SOCKET_STEM ":in%u", control->connect.id);
        control->connect.id = 0;
        return sim_socket_connect(opensm.packet_fd, name);
    }
    return control->type == SIM_DISCONNECT || ibsim_control(control);
}

void opensm_serve_control(void)
{
    struct sim_control control;
    struct sockaddr_un from;
    socklen_t size = sizeof(from);
    if (recvfrom(opensm.control_fd, &control, sizeof(control), MSG_DONTWAIT,
                 (struct sockaddr *) &from, &size) != sizeof(control)) {
        return;
    }
    if (!serve(&control)) {
        control.type = SIM_ERROR;
    }
    sendto(opensm.control_fd, &control, sizeof(control), MSG_DONTWAIT, (struct sockaddr *) &from,
           size);
}

void opensm_send(const struct sim_packet *packet)
{
    /* It crashes on a MAD of a class that it has not registered for yet. */
    if (opensm.state != SM_STOPPED && opensm.has_spoken) {
        send(opensm.packet_fd, packet, sizeof(*packet), MSG_DONTWAIT);
    }
}
