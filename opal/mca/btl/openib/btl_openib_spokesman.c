#include "opal/mca/btl/openib/btl_openib_spokesman.h"

#include <fcntl.h>

#include "opal/mca/btl/openib/btl_openib.h"
#include "opal/mca/common/kit/random.h"

#include <pmix.h>

/* A launcher that is ending the job stops answering, and should have time to end us. */
#define PATIENCE (8 * OPENIB_SECOND)

struct claim {
    pmix_info_t ticket;
    pmix_key_t key;
    char *keys[2];
    atomic_int answers;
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
    ((struct claim *) context)->answers++;
}

static void found(pmix_status_t status, pmix_pdata_t tickets[], size_t count, void *context)
{
    struct claim *claim = context;
    if (status == PMIX_SUCCESS && count > 0) {
        const pmix_value_t *oldest = &tickets[OPENIB_COMPAT_NEWEST_FIRST ? count - 1 : 0].value;
        claim->beaten =
            oldest->type == PMIX_UINT64 && oldest->data.uint64 != claim->ticket.value.data.uint64;
    }
    claim->answers++;
}

static bool answered(const struct claim *claim, int answers, uint64_t deadline)
{
    while (claim->answers < answers && kit_now_ns() < deadline) {
        usleep(1000);
    }
    return claim->answers >= answers;
}

/* Each claimant publishes a ticket under one key, and the oldest wins. */
static bool first_in_job(const char *key)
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

    uint64_t deadline = kit_now_ns() + PATIENCE;
    int asked = PMIx_Publish_nb(&claim->ticket, 1, published, claim) == PMIX_SUCCESS;
    if (asked && answered(claim, asked, deadline)) {
        asked += PMIx_Lookup_nb(claim->keys, NULL, 0, found, claim) == PMIX_SUCCESS;
    }
    if (!answered(claim, asked, deadline)) {
        return true; /* PMIx may answer yet, so the claim is never freed */
    }
    bool first = !claim->beaten;
    free(claim);
    return first;
}

bool openib_is_spokesman(const char *topic, long occasion)
{
    char key[128];
    snprintf(key, sizeof(key), "verbena.%u.%s.%ld", openib.name.jobid, topic, occasion);
    return first_on_host(key) && first_in_job(key);
}
