/* Each host is a network, a UTS and a mount namespace, all inside one user namespace. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "contrib/fabric/launcher/launcher.h"

static int open_own_namespace(const char *kind)
{
    return (int) must(open(text("/proc/self/ns/%s", kind), O_RDONLY | O_CLOEXEC),
                      "open the %s namespace", kind);
}

static _Noreturn void explain_refusal(void)
{
    die(EXIT_FABRIC,
        "cannot create a user namespace: %s.\n"
        "The cluster needs unprivileged user namespaces. Look at the sysctls\n"
        "user.max_user_namespaces, kernel.unprivileged_userns_clone and\n"
        "kernel.apparmor_restrict_unprivileged_userns. A container needs a seccomp profile that\n"
        "allows unshare(2), and a chroot cannot have them at all.",
        strerror(errno));
}

void enter_own_namespaces(void)
{
    unsigned user = geteuid();
    unsigned group = getegid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0) {
        explain_refusal();
    }
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", "0 %u 1", user);
    write_file("/proc/self/gid_map", "0 %u 1", group);
    mount_tmpfs("/run");
    make_directories(CLUSTER_DIR);
    mount_tmpfs(CLUSTER_DIR);
}

/* The host's /run is prepared inside the supervisor's, and then moved over it. */
static void mount_private_run(int host)
{
    make_directories("/run/next");
    mount_tmpfs("/run/next");
    make_directories("/run/next/lock");
    make_directories("/run/next/verbena-fabric/cluster");
    mount_bind(CLUSTER_DIR, "/run/next/verbena-fabric/cluster");
    must(symlink(text("%d", host), "/run/next/verbena-fabric/host"), "name the host");
    mount_bind("/run/next", "/run");
}

static void create_host(int index, int switch_namespace)
{
    struct host *host = &cluster->hosts[index];
    must(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS), "create the namespaces of node%d",
         index + 1);
    host->net_fd = open_own_namespace("net");
    host->uts_fd = open_own_namespace("uts");
    host->mount_fd = open_own_namespace("mnt");
    const char *name = text("node%d", index + 1);
    must(sethostname(name, strlen(name)), "name %s", name);
    network_connect_host(index, switch_namespace);
    mount_private_run(index);
    sysfs_mount(index);
}

void create_hosts(void)
{
    int own_network = open_own_namespace("net");
    int own_mounts = open_own_namespace("mnt");
    network_create_switch();
    network_write_names();
    dev_mount();
    for (int i = 0; i < device_count(); i++) {
        sysfs_publish(&cluster->devices[i]);
    }
    for (int host = 0; host < cluster->host_count; host++) {
        create_host(host, own_network);
        must(setns(own_network, CLONE_NEWNET), "leave node%d", host + 1);
        must(setns(own_mounts, CLONE_NEWNS), "leave node%d", host + 1);
    }
    close(own_network);
    close(own_mounts);
}

void enter_host(int host)
{
    const struct host *entry = &cluster->hosts[host];
    const int namespaces[] = {entry->net_fd, entry->uts_fd, entry->mount_fd};
    char directory[PATH_MAX];
    bool has_directory = getcwd(directory, sizeof(directory)) != NULL;
    for (size_t i = 0; i < LENGTH(namespaces); i++) {
        int fd = open(text("/proc/%d/fd/%d", cluster->supervisor, namespaces[i]), O_RDONLY);
        must(fd < 0 ? fd : setns(fd, 0), "enter node%d", host + 1);
        close(fd);
    }
    /* A directory under another host's /run does not exist here. */
    if (!has_directory || chdir(directory) != 0) {
        must(chdir("/"), "enter /");
    }
}
