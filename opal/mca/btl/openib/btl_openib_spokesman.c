#include "opal/mca/btl/openib/btl_openib_spokesman.h"

#include <fcntl.h>

#include "opal/mca/btl/openib/btl_openib.h"
#include "opal/mca/common/kit/random.h"

#include <pmix.h>

/* A launcher that is ending the job stops answering, and should have time to end us. */
#define PATIENCE (8 * OPENIB_SECOND)

#define LANDING_US 400000

struct claim {
    pmix_info_t ticket;
    pmix_key_t key;
    char *keys[2];
    atomic_bool pending;
    bool beaten;
};

/* This keeps the launcher's share of the work to one claim a host. */
static bool first_on_host(const char *key)
{
    if (!opal_process_info.job_session_dir) {
        return true;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", opal_process_info.job_session_dir, key);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return errno != EEXIST;
    }
    close(fd);
    return true;
}

static void published(pmix_status_t status, void *context)
{
    (void) status;
    ((struct claim *) context)->pending = false;
}

static void found(pmix_status_t status, pmix_pdata_t tickets[], size_t count, void *context)
{
    struct claim *claim = context;
    claim->beaten = status == PMIX_SUCCESS && count > 0 && tickets[0].value.type == PMIX_UINT64 &&
                    tickets[0].value.data.uint64 != claim->ticket.value.data.uint64;
    claim->pending = false;
}

/* False if the launcher cannot or does not answer. */
static bool ask(struct claim *claim, bool publishing)
{
    claim->pending = true;
    if ((publishing ? PMIx_Publish_nb(&claim->ticket, 1, published, claim)
                    : PMIx_Lookup_nb(claim->keys, NULL, 0, found, claim)) != PMIX_SUCCESS) {
        claim->pending = false;
        return false;
    }
    uint64_t deadline = kit_now_ns() + PATIENCE;
    while (claim->pending && kit_now_ns() < deadline) {
        usleep(1000);
    }
    return !claim->pending;
}

/* Those who find no ticket under the key publish one. A look-up shows only one of them, and once
 * all have landed it is the same for everybody. */
static bool chosen_in_job(const char *key)
{
    struct claim *claim = calloc(1, sizeof(*claim));
    if (!claim) {
        return true;
    }
    pmix_info_t ticket = {.value = {.type = PMIX_UINT64, .data.uint64 = kit_random_u64()}};
    snprintf(ticket.key, sizeof(ticket.key), "%s", key);
    snprintf(claim->key, sizeof(claim->key), "%s", key);
    claim->ticket = ticket;
    claim->keys[0] = claim->key;

    if (ask(claim, false) && !claim->beaten && ask(claim, true)) {
        usleep(LANDING_US);
        ask(claim, false);
    }
    if (claim->pending) {
        return true; /* PMIx may answer yet, so the claim is never freed */
    }
    bool chosen = !claim->beaten;
    free(claim);
    return chosen;
}

bool openib_is_spokesman(const char *topic, long occasion)
{
    char key[128];
    snprintf(key, sizeof(key), "verbena.%u.%s.%ld", openib.name.jobid, topic, occasion);
    return first_on_host(key) && chosen_in_job(key);
}
