/*
 * Senders connect, flood one server and are stopped and killed at random moments, often while they
 * hold its locks. The server must see only whole messages, in order, and every sender's end.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "test/fabric/faults/storm.h"

enum {
    SENDERS = 3,
    KILLS = 40,
    SLOT_SIZE = BUFFER_SIZE / 4,
    SLOTS = 4,
};

static volatile int *message_count;

static uint32_t length_of(uint32_t message)
{
    static const uint32_t lengths[] = {8, 70, 3000, 8, SLOT_SIZE, 500, 8};
    return lengths[message % LENGTH(lengths)];
}

static _Noreturn void flood(void)
{
    struct sockaddr_storage server = own_address;
    struct side target = b;
    ((struct sockaddr_in *) &own_address)->sin_port = 0;
    open_rig();
    own_address = server;
    b = target;
    resolve_from_a(RDMA_PS_TCP);
    REQUIRE(!rdma_create_qp(a.id, pd, &a.init) && !rdma_connect(a.id, NULL));
    skip_cm_event(&a, RDMA_CM_EVENT_ESTABLISHED);
    a.qp = a.id->qp;
    for (uint32_t message = 0;; message++) {
        struct ibv_wc wc;
        REQUIRE(!post(&a, request(IBV_WR_RDMA_WRITE, message % 3 ? 8 : BUFFER_SIZE)));
        REQUIRE(wait_for_completion(&a, &wc) && wc.status == IBV_WC_SUCCESS);
        memset(a.bytes, (int) message, length_of(message));
        REQUIRE(!post(&a, request(IBV_WR_SEND, length_of(message))));
        REQUIRE(wait_for_completion(&a, &wc) && wc.status == IBV_WC_SUCCESS);
    }
}

/* However slow the machine, the first sender gets to send. */
static _Noreturn void start_and_kill_senders(unsigned seed)
{
    for (int round = 0; round < KILLS; round++) {
        pid_t sender = fork();
        if (sender == 0) {
            flood();
        }
        while (!*message_count) {
            usleep(1000);
        }
        usleep(rand_r(&seed) % 20000);
        kill(sender, SIGSTOP);
        usleep(rand_r(&seed) % 1000);
        kill(sender, SIGKILL);
        waitpid(sender, NULL, 0);
    }
    _exit(EXIT_SUCCESS);
}

struct client {
    struct rdma_cm_id *id;
    uint32_t messages;
    char slots[SLOTS][SLOT_SIZE];
    struct ibv_mr *mr;
};

static struct client clients[SENDERS * KILLS];
static int client_count, open_count, wrong_count;

static void offer_slot(struct client *client, int slot)
{
    struct ibv_sge sge = {(uintptr_t) client->slots[slot], SLOT_SIZE, client->mr->lkey};
    struct ibv_recv_wr *refused;
    REQUIRE(!ibv_post_recv(client->id->qp, &(struct ibv_recv_wr){client - clients, NULL, &sge, 1},
                           &refused));
}

static void admit(struct rdma_cm_id *id)
{
    struct client *client = &clients[client_count++];
    client->id = id;
    REQUIRE(client->mr = ibv_reg_mr(pd, client->slots, sizeof(client->slots), ALL_ACCESS));
    open_count++;
    /* Either call fails if the sender is dead already, and then its rejection is on the way. */
    if (rdma_create_qp(id, pd, &b.init) != 0) {
        return;
    }
    for (int slot = 0; slot < SLOTS; slot++) {
        offer_slot(client, slot);
    }
    if (rdma_accept(id, NULL) == 0) {
        ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.min_rnr_timer = 1}, IBV_QP_MIN_RNR_TIMER);
    }
}

static void serve_event(void)
{
    struct rdma_cm_event *event;
    if (rdma_get_cm_event(b.events, &event) != 0) {
        return;
    }
    struct rdma_cm_id *id = event->id;
    enum rdma_cm_event_type type = event->event;
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
        admit(id);
    } else if (type != RDMA_CM_EVENT_ESTABLISHED) {
        rdma_destroy_qp(id);
        rdma_destroy_id(id);
        open_count--;
    }
}

static void serve_messages(void)
{
    struct ibv_wc wc;
    for (int i = 0; i < 100 && ibv_poll_cq(b.cq, 1, &wc) == 1; i++) {
        struct client *client = &clients[wc.wr_id];
        if (wc.status == IBV_WC_SUCCESS) {
            uint32_t message = client->messages++;
            const char *bytes = client->slots[message % SLOTS];
            wrong_count += wc.byte_len != length_of(message) || bytes[0] != (char) message ||
                           memcmp(bytes, bytes + 1, wc.byte_len - 1) != 0;
            ++*message_count;
            offer_slot(client, message % SLOTS);
        }
    }
}

void storm(void)
{
    int running = SENDERS;
    message_count = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(!ibv_resize_cq(b.cq, LENGTH(clients) * SLOTS));
    fcntl(b.events->fd, F_SETFL, O_NONBLOCK);
    listen_on_b(RDMA_PS_TCP);
    for (int i = 0; i < SENDERS; i++) {
        if (fork() == 0) {
            start_and_kill_senders(i);
        }
    }
    while (running || open_count) {
        serve_messages();
        serve_event();
        running -= waitpid(-1, NULL, WNOHANG) > 0;
    }
    note("wrong=%d", wrong_count);
}
