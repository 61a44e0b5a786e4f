#include "opal/mca/common/verbena/engine/cm/peer_error.h"

#include <errno.h>
#include <stdio.h>

#include "opal/mca/common/hca/slab.h"
#include "opal/mca/common/verbena/engine/base/diag.h"
#include "opal/mca/common/verbena/engine/cm/diagnosis.h"
#include "opal/mca/common/verbena/engine/rc/qp.h"

/* For a shortage: while other connections might leave what is lacking, and while none can. */
#define PATIENCE          (60 * SECOND)
#define HOPELESS_PATIENCE (2 * SECOND)

#define MOST_LOCAL_ERRORS 6

void peer_error_note(struct remote *remote, const char *cause, uint64_t silence)
{
    if (!remote->error) {
        remote->error = calloc(1, sizeof(*remote->error));
        if (!remote->error) {
            return;
        }
        remote->error->since = context_now(remote->cm->context) - silence;
        snprintf(remote->error->first_cause, CAUSE_MAX, "%s", cause);
    }
    remote->error->noted_at = context_now(remote->cm->context);
    snprintf(remote->error->last_cause, CAUSE_MAX, "%s", cause);
}

void peer_error_skip_idleness(struct remote *remote)
{
    struct peer_error *error = remote->error;
    if (error && !remote->lanes_wanted) {
        uint64_t now = context_now(remote->cm->context);
        error->since += now - error->noted_at;
        error->noted_at = now;
    }
}

/* Advice about a limit that is not the cause would only mislead. */
static const char *remedy_for(const struct budget *budget, const char *cause)
{
    if (strstr(cause, CAUSE_BUDGET)) {
        return "Raise btl_openib_max_pinned, or choose smaller btl_openib_receive_queues.";
    }
    if (strstr(cause, strerror(EMFILE))) {
        return "Raise the limit on open files (ulimit -n).";
    }
    if (strstr(cause, "QP") && !strstr(cause, strerror(EIO))) {
        return "Lower btl_openib_max_qps, run fewer ranks on each host, raise the device's\n"
               "limit on QPs, or use XRC (btl_openib_receive_queues X,12288,192).";
    }
    if (strstr(cause, strerror(ENOMEM)) && budget_is_near_memlock(budget)) {
        return "Raise the limit on locked memory (ulimit -l): set LimitMEMLOCK=infinity in\n"
               "the systemd unit of slurmd or sshd.";
    }
    return "The kernel's log on that host may say why the device refused.";
}

static void fail_for_resources(struct cm *cm, const char *cause)
{
    const struct budget *budget = &cm->rc->mem->budget;
    unsigned count = 0;
    kit_list_each (qp, &cm->rc->qps, struct qp, node) {
        count++;
    }
    char qps[64];
    char pinned[64];
    char locked[64];
    snprintf(qps, sizeof(qps), "%u in this rank; the device allows %d in all", count,
             cm->rc->devices[0]->hca->attr.max_qp);
    snprintf(pinned, sizeof(pinned), "%zu KiB of at most %zu", budget->own[0] / 1024,
             budget->most / 1024);
    snprintf(locked, sizeof(locked), "%zu KiB of %s", budget->locked / 1024,
             hca_memlock_text(budget->memlock).text);
    diag_fail(cm->context, "out of resources",
              FACTS(cause, qps, pinned, locked, remedy_for(budget, cause)));
}

void peer_error_shortage(struct remote *remote, const char *cause, bool hope)
{
    struct context *context = remote->cm->context;
    uint64_t now = context_now(context);
    peer_error_note(remote, cause, 0);
    struct peer_error *error = remote->error;
    if (!error) {
        diag_fail_to_allocate(context, "a connection");
        return;
    }
    /* The last one may have passed without a connection being made. */
    bool fresh = now - error->short_at > HOPELESS_PATIENCE;
    error->short_at = now;
    error->short_since = fresh ? now : error->short_since;
    error->hopeless_since = fresh || hope ? now : error->hopeless_since;
    if (now - error->short_since > PATIENCE || now - error->hopeless_since > HOPELESS_PATIENCE) {
        fail_for_resources(remote->cm, cause);
    }
}

void peer_error_over(struct conn *conn, bool announce)
{
    struct remote *remote = conn->remote;
    struct context *context = remote->cm->context;
    conn->port->counters.reconnects += remote->interrupted;
    if (remote->interrupted && announce && remote->error) {
        char seconds[32];
        double took = (double) (context_now(context) - remote->error->since) / SECOND;
        snprintf(seconds, sizeof(seconds), "%.*f", took < 1 ? 3 : 1, took);
        diag_post(context, VERBENA_NOTICE, "recovered",
                  FACTS(remote_text(remote).text, conn->port->hca->name, seconds,
                        remote->error->first_cause));
    }
    remote->interrupted = false;
    free(remote->error);
    remote->error = NULL;
}

/* `ports` is NULL for a peer's, whose state we do not know. */
static void list_ports(const struct modex *modex, unsigned mask, struct port *const *ports,
                       char *text, size_t size)
{
    text[0] = '\0';
    for (unsigned i = 0; i < modex->port_count; i++) {
        size_t used = strlen(text);
        if (mask & 1U << i) {
            snprintf(text + used, size - used, "%s%s%s", used ? ", " : "", modex->ports[i].name,
                     ports && !ports[i]->active ? " (down)" : "");
        }
    }
}

static void post_silence(const struct remote *remote, enum verbena_severity severity,
                         const char *topic)
{
    struct cm *cm = remote->cm;
    unsigned local = 0;
    unsigned far = 0;
    for (unsigned i = 0; i < remote->rail_count; i++) {
        local |= 1U << remote->rails[i].local;
        far |= 1U << remote->rails[i].remote;
    }
    struct modex modex = {0};
    if (remote->has_modex) {
        remote_decode_modex(remote, &modex);
    }
    char ours[400];
    char theirs[400];
    char timeout[16];
    list_ports(&cm->modex, local, cm->rc->ports, ours, sizeof(ours));
    list_ports(&modex, far, NULL, theirs, sizeof(theirs));
    snprintf(timeout, sizeof(timeout), "%d", cm->context->config.recovery_timeout);

    const char *silence = "the peer's adapter does not answer";
    const struct peer_error *error = remote->error;
    struct remote_text peer = remote_text(remote);
    struct diagnosis diagnosis = diagnosis_of_silence(remote);
    char advice[600];
    snprintf(advice, sizeof(advice), diagnosis.cause[0] ? "Likely cause: %s.\n%s" : "%s%s",
             diagnosis.cause, diagnosis.remedy);
    const char *const *facts = FACTS(ours, peer.text, theirs, error ? error->first_cause : silence,
                                     error ? error->last_cause : silence, advice, timeout);
    if (severity == VERBENA_FATAL) {
        diag_fail(cm->context, topic, facts);
    } else {
        diag_post(cm->context, severity, topic, facts);
    }
}

void peer_error_fail(const struct remote *remote, const char *topic)
{
    post_silence(remote, VERBENA_FATAL, topic);
}

void peer_error_warn(const struct remote *remote)
{
    if (!remote->cm->warned_of_silence) {
        remote->cm->warned_of_silence = true;
        post_silence(remote, VERBENA_WARNING, "still trying");
    }
}

/* Some providers refuse a request to a QP that has just broken in the same words, so one proves
 * nothing. */
void peer_error_count_local(const struct remote *remote, struct conn_slot *slot, bool local)
{
    bool again = context_now(remote->cm->context) - slot->failed_at < SECOND;
    slot->local_errors = local ? (again ? slot->local_errors : 0) + 1 : 0;
    if (slot->local_errors == MOST_LOCAL_ERRORS && remote->error) {
        diag_fail(remote->cm->context, "local error",
                  FACTS(remote->cm->rc->ports[slot->local]->hca->name, remote_text(remote).text,
                        remote->error->last_cause));
    }
}

void peer_error_malformed(const struct remote *remote)
{
    diag_fail(remote->cm->context, "bad peer data",
              FACTS(remote_text(remote).text, "it sent a malformed message"));
}

void peer_error_access_refused(const struct remote *remote)
{
    diag_fail(remote->cm->context, "access refused", FACTS(remote_text(remote).text));
}
