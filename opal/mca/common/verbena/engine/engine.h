/*
 * The engine: messages, puts, gets and atomics between processes, exactly once through outages.
 * docs/design.md has the picture and the glossary.
 *
 * An engine has no global state and knows nothing of Open MPI. Its host gives it open ports,
 * connection managers and a clock. Between verbena_start and verbena_destroy, any application
 * thread may make any call, if `several_threads` is true while two do.
 */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "opal/mca/common/hca/port.h"
#include "opal/mca/common/kit/list.h"
#include "opal/mca/common/verbena/engine/wire/handshake.h"
#include "opal/mca/common/verbena/engine/wire/queues.h"
#include "opal/mca/cpc/cpc_module.h"

#define VERBENA_EXPORT __attribute__((visibility("default")))

struct verbena_engine;
struct verbena_peer;

/* Setting up */

enum verbena_cache {
    VERBENA_CACHE_OFF,
    VERBENA_CACHE_USERFAULTFD, /* off where the kernel forbids it */
    VERBENA_CACHE_HOOKS,       /* trusts the host to call verbena_memory_released */
};

/* Its strings must outlive the engine. */
struct verbena_config {
    struct verbena_name name;
    const char *host_name;
    uint64_t token; /* random, and known only to the job */
    const bool *several_threads;

    struct layout layout;
    const char *queues; /* as the user typed them */
    size_t longest_batch;
    bool batching;
    int use_rings; /* -1: where the device places data in order */
    int max_rings;
    int max_inline; /* -1: the default */
    int cq_size;
    int recovery_timeout;       /* seconds; 0 turns recovery off */
    bool device_atomics;        /* if every device can */
    const bool *atomics_vetoed; /* by another rank; optional, and read by verbena_activate */
    bool relaxed_ordering;
    bool (*is_removed)(struct ibv_context *device); /* optional; asked after EIO, on any thread */
    uint8_t initiator_depth, responder_resources;   /* upper limits; 0 for none */
    uint8_t service_level, timeout, retry_count, rnr_retry, min_rnr_timer;

    uint64_t memlock_limit;
    size_t max_pinned; /* 0: the default */
    unsigned max_qps;  /* 0: a share of the device, by `local_ranks` */
    unsigned local_ranks;
    unsigned local_rank;
    unsigned job_ranks; /* 0 if unknown */

    enum verbena_cache cache;
    bool cache_shared;
    size_t max_cached;

    int verbosity;
    bool trace;
};

enum verbena_severity {
    VERBENA_NOTICE,
    VERBENA_WARNING,
    VERBENA_FATAL, /* the job cannot go on */
};

/* What fills a topic's places after the first, which the host fills with "rank R on HOST". */
#define FACTS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct verbena_cpc {
    const char *name;
    mca_cpc_module_t *module; /* the engine finalizes it */
};

/* All but `attend` are called on any thread with the engine locked, and must not call it. */
struct verbena_host {
    void *context;
    uint64_t (*now)(void *context); /* monotonic nanoseconds */
    void (*log)(void *context, const char *line);

    /* `topic` is one of help-verbena-btl-openib.txt. `facts` ends with NULL. */
    void (*diag)(void *context, enum verbena_severity severity, const char *topic,
                 const char *const facts[]);

    /* Called by the next verbena_progress, with the engine unlocked: after `diag`, or when an
     * answer waits for the modex data of a verbena_next_stranger. */
    void (*attend)(void *context, struct verbena_engine *engine);

    /* Asks the connection managers about a port, and counts those that serve it, best first. */
    unsigned (*query_cpcs)(void *context, const mca_cpc_port_t *port,
                           struct verbena_cpc cpcs[VERBENA_MAX_CPCS]);

    /* Updates the port after an event. False unless it is up, at the address that peers know. */
    bool (*refresh_port)(void *context, struct hca_port *port);

    /* The domain that the job's ranks on this host share. NULL, with the cause, on failure. */
    struct ibv_xrcd *(*open_xrcd)(void *context, struct hca_device *device, char *cause,
                                  size_t size);

    /* NULL for an engine with a service thread. Otherwise: call verbena_serve soon. */
    void (*wake)(void *context);
};

/* NULL without memory. */
struct verbena_engine *verbena_create(const struct verbena_config *config,
                                      const struct verbena_host *host);

/* Ports come best first, and stay the caller's. False, with words that follow the port's name,
 * if it cannot be used. */
bool verbena_add_port(struct verbena_engine *engine, struct hca_port *port, unsigned distance,
                      char *cause, size_t size);

/* The least that the engine must be able to pin. */
struct verbena_needs {
    size_t on_each_device; /* its own buffers */
    size_t in_all;
};
struct verbena_needs verbena_least_pinned(const struct verbena_engine *engine);

/* After the last port. Pins nothing. Returns 0 or a negative errno. */
int verbena_start(struct verbena_engine *engine);

/* Starts the connection managers and pins the first buffers, once. Until then no peer can connect.
 */
void verbena_activate(struct verbena_engine *engine);

/* Closes every connection. What has not completed never will. */
void verbena_destroy(struct verbena_engine *engine);

/* cpc.h passes no context to `offer` and `log`, so the host supplies those two, and passes each
 * request on to its engine. */
mca_cpc_host_t verbena_cpc_calls(void);
mca_cpc_link_t *verbena_cpc_offer(struct verbena_engine *engine, mca_cpc_module_t *module,
                                  const uint8_t request[MCA_CPC_REQUEST_SIZE],
                                  uint8_t reply[MCA_CPC_REPLY_SIZE]);

/* What the service thread does each time it wakes, for a host that has `wake`. Returns when to be
 * called next. `events` says what else has happened since the last call. */
#define VERBENA_EVENT_WAKE 1U /* `wake` was called, or a CPC has input */
#define VERBENA_EVENT_ASYNC(index)                                                                 \
    (2U << 2 * (index)) /* devices count in the order of their ports */
#define VERBENA_EVENT_CQ(index) (4U << 2 * (index))
uint64_t verbena_serve(struct verbena_engine *engine, unsigned events);

/* Peers */

/* What others need to reach this engine. */
const void *verbena_modex(const struct verbena_engine *engine, size_t *size);

/* Finds or makes a peer, which lasts as long as the engine. NULL without memory. */
struct verbena_peer *verbena_peer(struct verbena_engine *engine, struct verbena_name name);
VERBENA_EXPORT struct verbena_name verbena_peer_name(const struct verbena_peer *peer);

/* A peer that has contacted us may have brought its own. */
bool verbena_peer_has_modex(struct verbena_peer *peer);
void verbena_peer_set_modex(struct verbena_peer *peer, const void *bytes, size_t size);

/* Whether a pair of our ports and its ports might connect. */
bool verbena_peer_reachable(struct verbena_peer *peer);

/* Progress */

/* The caller's until `done` is called, by verbena_progress with the engine unlocked. */
struct verbena_completion {
    void (*done)(struct verbena_completion *completion);
    struct kit_list node;
};

/* Polls, delivers messages and calls completions. Returns the number of events. */
VERBENA_EXPORT int verbena_progress(struct verbena_engine *engine);

/* Ends the job, because the caller could not allocate `what`. */
VERBENA_EXPORT void verbena_out_of_memory(struct verbena_engine *engine, const char *what);

/* Has the next verbena_progress call a completion of the caller's own. */
VERBENA_EXPORT void verbena_complete(struct verbena_engine *engine,
                                     struct verbena_completion *completion);

/*
 * Active messages. Those of one lane arrive in order.
 *
 * A handler chooses its thread by its tag. From VERBENA_TAG_APPLICATION on, it runs in
 * verbena_progress with the engine unlocked. Below that it runs as the message arrives, on the
 * service thread too, with the engine locked, and may call only verbena_reply and verbena_tell. It
 * returns false for a malformed message, which ends the job. locked.h has a third kind.
 */
#define VERBENA_TAG_SERVICE      0x10
#define VERBENA_TAG_SERVICE_LAST 0x1e
#define VERBENA_TAG_APPLICATION  0x20

typedef bool verbena_handler_fn(struct verbena_peer *peer, uint8_t tag, const void *data,
                                size_t length, void *context);
VERBENA_EXPORT void verbena_set_handler(struct verbena_engine *engine, uint8_t tag,
                                        verbena_handler_fn *handler, void *context);

VERBENA_EXPORT size_t verbena_longest_message(const struct verbena_engine *engine);

/* Each sends a copy if it can go without waiting. Otherwise it returns false, and has not called
 * `pack`. The length is at most verbena_longest_message. */
VERBENA_EXPORT bool verbena_try_send(struct verbena_peer *peer, uint8_t tag, const void *header,
                                     size_t header_size, const void *payload, size_t payload_size);
VERBENA_EXPORT bool verbena_try_pack(struct verbena_peer *peer, uint8_t tag, size_t length,
                                     void (*pack)(void *to, void *context), void *context);

/* As verbena_try_send, and quicker: the header is 16 bytes that come in registers. */
struct verbena_short_header {
    uint64_t words[2];
};
VERBENA_EXPORT bool verbena_try_send_short(struct verbena_peer *peer, uint8_t tag,
                                           struct verbena_short_header header, const void *payload,
                                           size_t payload_size);

/* True if the message has left; it is never held back for a batch. Otherwise it waits with a copy
 * of the header only. The payload stays in use until `if_queued` is called, or that of a later
 * message to the peer, or until a later one leaves at once. */
VERBENA_EXPORT bool verbena_send(struct verbena_peer *peer, uint8_t tag, const void *header,
                                 size_t header_size, const void *payload, size_t payload_size,
                                 struct verbena_completion *if_queued);

/* Room to pack a message in place, at `*data`. With a peer, commit it soon: it may be a registered
 * buffer. NULL if it is too long, or without memory. */
struct verbena_message;
VERBENA_EXPORT struct verbena_message *verbena_reserve(struct verbena_engine *engine,
                                                       struct verbena_peer *peer, size_t length,
                                                       void **data);
VERBENA_EXPORT void verbena_abandon(struct verbena_engine *engine, struct verbena_message *message);

/* True if the message has left. Otherwise it waits, and `if_queued` (optional) says when it has. */
VERBENA_EXPORT bool verbena_commit(struct verbena_peer *peer, struct verbena_message *message,
                                   uint8_t tag, size_t length,
                                   struct verbena_completion *if_queued);

/* Send a copy to a service tag. These never wait behind messages that the application has not
 * received. False if it is longer than verbena_longest_request, or without memory. */
VERBENA_EXPORT size_t verbena_longest_request(const struct verbena_engine *engine);
VERBENA_EXPORT bool verbena_request(struct verbena_peer *peer, uint8_t tag, const void *data,
                                    size_t length);
VERBENA_EXPORT bool verbena_reply(struct verbena_peer *peer, uint8_t tag, const void *data,
                                  size_t length);

/* One-sided operations */

enum {
    VERBENA_LOCAL_WRITE = 1 << 0,
    VERBENA_REMOTE_READ = 1 << 1,
    VERBENA_REMOTE_WRITE = 1 << 2,
    VERBENA_REMOTE_ATOMIC = 1 << 3,
};

/* It has a fixed byte order, so it can be sent as it is. */
struct verbena_remote_key {
    uint32_t by_device[VERBENA_MAX_PORTS];
};

/* Registered memory. It begins with its verbena_remote_key. Returns 0 or a negative errno. */
struct verbena_memory;
VERBENA_EXPORT int verbena_register(struct verbena_engine *engine, void *base, size_t size,
                                    unsigned access, struct verbena_memory **memory);
VERBENA_EXPORT void verbena_deregister(struct verbena_engine *engine,
                                       struct verbena_memory *memory);

/* For a memory hook: these pages are being given back. */
void verbena_memory_released(struct verbena_engine *engine, void *base, size_t size);

struct verbena_access {
    void *local;
    const struct verbena_memory *memory; /* NULL: `local` is copied through bounce buffers */
    uint64_t remote;
    const void *key;                       /* a verbena_remote_key at any alignment; it is copied */
    struct verbena_completion *completion; /* optional; it means done at both ends */
};

/* Each is false only without memory. An atomic fetches 8 bytes into `local`. */
VERBENA_EXPORT bool verbena_put(struct verbena_peer *peer, const struct verbena_access *access,
                                size_t size);
VERBENA_EXPORT bool verbena_get(struct verbena_peer *peer, const struct verbena_access *access,
                                size_t size);
VERBENA_EXPORT bool verbena_fetch_add(struct verbena_peer *peer,
                                      const struct verbena_access *access, uint64_t operand);
VERBENA_EXPORT bool verbena_compare_swap(struct verbena_peer *peer,
                                         const struct verbena_access *access, uint64_t compare,
                                         uint64_t value);

/* What a target's processor does for those two, on a word of this process. Returns what it held. */
VERBENA_EXPORT uint64_t verbena_update_word(void *word, bool adds, uint64_t operand,
                                            uint64_t compare);

/* After either, the peer's later one-sided operations start only when its earlier ones are done.
 * A flush also says when that is. */
VERBENA_EXPORT bool verbena_fence(struct verbena_peer *peer);
VERBENA_EXPORT bool verbena_flush(struct verbena_peer *peer, struct verbena_completion *completion);

/* Leaving. The peers in this engine's own job count only with `own_job`. */

/* Makes progress without delivering anything. True once they have confirmed all that was sent. */
bool verbena_settle(struct verbena_engine *engine, bool own_job);

/* The first peer after `previous`, which may be NULL, that has contacted us and whose modex data we
 * lack. It cannot be dialled or told goodbye without. */
struct verbena_peer *verbena_next_stranger(struct verbena_engine *engine,
                                           struct verbena_peer *previous);

/* Tells them that they need send nothing more. Settle before it, and again after it. */
void verbena_say_goodbye(struct verbena_engine *engine, bool own_job);

/* Counters */

struct verbena_counters {
    uint64_t sent;
    uint64_t received;
    uint64_t bytes_sent;     /* in those, with their callers' headers, and by puts */
    uint64_t bytes_received; /* and by gets */
    uint64_t coalesced;      /* sent in batches */
    uint64_t ring;           /* work requests that went to a polled ring */
    uint64_t puts;
    uint64_t gets;
    uint64_t atomics;
    uint64_t reconnects;
    uint64_t closed; /* connections that were closed in good order, to save resources */
    unsigned peers;
    unsigned qps;
    unsigned most_qps;
    unsigned cpcs_used; /* a bit for each of the port's */
};

struct verbena_port_report {
    const struct hca_port *port;
    const struct verbena_cpc *cpcs;
    unsigned cpc_count;
    struct verbena_counters counters;
    size_t pinned_bytes;
    size_t cached_bytes;
};

/* False past the last port. */
bool verbena_report_port(struct verbena_engine *engine, unsigned index,
                         struct verbena_port_report *report);

#endif
