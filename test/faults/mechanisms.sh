# shellcheck shell=bash
# The ways in which verbs transports have failed their users, the code that prevents each, and the
# test that notices when that code is gone. test/faults/mutate reads this.
#
#     mechanism TITLE FILE CODE WHAT-REPLACES-IT SUITE TEST

btl=opal/mca/btl/openib/btl_openib
engine=opal/mca/common/verbena/engine
host=opal/mca/common/verbena/host
hca=opal/mca/common/hca
rdmacm=opal/mca/cpc/rdmacm

# Starting

mechanism "A RoCE port needs no parameters" $hca/address.c \
    'port->link != HCA_LINK_IB || !same_subnet || port->grh_required' \
    'port->link == HCA_LINK_IB && !same_subnet' \
    mpi/layouts test_untuned_roce
mechanism "rdmacm needs no per-peer queue" $engine/rc/transport_rc.c \
    'init.srq = rq ? rq->srq : NULL;' '' \
    mpi/layouts test_queues_two_shared_rdmacm
mechanism "A peer that was never added may connect" $engine/cm/handshake.c \
    'remote ? conn_slot_get(' 'remote && remote->has_modex ? conn_slot_get(' \
    mpi/fabric test_udcm_ib_collectives
mechanism "Nothing is pinned when another PML wins" $host/host.c \
    'cache_attach(engine);' 'cache_attach(engine); verbena_activate(engine);' \
    mpi/guest test_another_pml_wins
mechanism "A host without a device is silent" $host/ports.c \
    'if (error == -ENOMEM ||' 'if (host_devices.count == 0 || error == -ENOMEM ||' \
    mpi/parameters test_silent_without_rdma
mechanism "A failure without errno is not blamed on an older one" $hca/device.c \
    $'errno = 0;\n    int error = kit_status_error(ibv_query_device' \
    'int error = kit_status_error(ibv_query_device' \
    unit/hca/devices a_device_that_fails_without_errno_is_named_and_spares_the_others
mechanism "A device that fails spares the other" $host/ports.c \
    'examine_device(&host_devices.devices[i]);' \
    'examine_device(&host_devices.devices[i]); if (host_devices.devices[i].error) return;' \
    mpi/sites test_one_of_two_devices_fails
mechanism "An unknown speed code is no error" $hca/port.c \
    'uint32_t speed = 25000;' 'uint32_t speed = 0;' \
    unit/hca/devices bandwidth_follows_speed_and_width
mechanism "Differing queues are refused" $engine/cm/remote.c \
    'if (strcmp(modex.shape, cm->modex.shape) != 0)' 'if (false)' \
    mpi/parameters test_queues_differ_between_ranks
mechanism "X queues without XRC are explained" $engine/rc/transport_xrc.c \
    'if (!(device->hca->attr.device_cap_flags & IBV_DEVICE_XRC))' 'if (false)' \
    mpi/parameters test_xrc_queues_without_xrc
mechanism "iWARP may lack an SRQ" $engine/rc/rq.c \
    'attr.max_srq > 0' 'attr.max_srq >= 0' \
    mpi/sites test_iwarp_no_srq
mechanism "oob/ud is silent beside tcp" orte/mca/oob/ud/component.c \
    'return !rival || ' 'return !rival || rival || ' \
    oob/messages test_no_ud

# Addresses

mechanism "Each host chooses its own GID index" $hca/gid.c \
    '(policy->use_index && entry->gid_index != (uint32_t) policy->index)' 'entry->gid_index != 0' \
    mpi/sites test_udcm_gid_holes
mechanism "RoCE v2 is preferred" $hca/gid.c \
    'IBV_GID_TYPE_ROCE_V2 ? RANK_COUNT : 0' 'IBV_GID_TYPE_ROCE_V2 ? 0 : RANK_COUNT' \
    unit/hca/addresses roce_v2_goes_ipv4_then_global_then_link_local
mechanism "Routed subnets are reachable" $engine/cm/rails.c \
    'if (compatible(near, far) &&' 'if (compatible(near, far) && rails_same_subnet(near, far) &&' \
    mpi/sites test_udcm_routed_subnets
mechanism "Rails are paired by subnet" $engine/cm/rails.c \
    'same_subnet(a, b) ? SAME_SUBNET : ROUTED' 'same_subnet(a, b) ? SAME_SUBNET : SAME_SUBNET' \
    unit/engine/modex rails_in_opposite_order_pair_by_subnet
mechanism "The source address is bound" $rdmacm/active.c \
    '(struct sockaddr *) &from,' 'from.ss_family ? NULL : (struct sockaddr *) &from,' \
    mpi/sites test_rdmacm_two_ports_in_one_subnet
mechanism "IPv6 alone is enough" $rdmacm/address.c \
    'return port->ip.ss_family == AF_INET6;' 'return false;' \
    mpi/sites test_rdmacm_ipv6_only

# Memory

mechanism "The soft memory limit is raised" $host/setup.c \
    'hca_memlock_raise()' 'hca_memlock_limit()' \
    faults/scarcity test_a_low_soft_limit_is_raised
mechanism "A low hard memory limit is explained" $host/host.c \
    ' || !setup_check_memory(engine)' '' \
    faults/scarcity test_a_low_hard_limit_is_explained
mechanism "A message above the memory limit goes in pieces" $host/host.c \
    'help_post(VERBENA_WARNING,' \
    'verbena_out_of_memory(engine, "this"); help_post(VERBENA_WARNING,' \
    faults/scarcity test_a_message_above_the_limit_goes_in_pieces
mechanism "No put waits for memory that cannot be had" ${btl}_component.c \
    'pipeline_size = SIZE_MAX,' 'pipeline_size = 1 << 18,' \
    faults/scarcity test_puts_fall_back_on_copying
mechanism "Pinned pages are kept from a forked child" $host/setup.c \
    'int error = ibv_fork_init();' 'int error = 0;' \
    mpi/guest test_fork_on_an_old_kernel
mechanism "New pages behind an old address are registered anew" $host/cache.c \
    'config->cache = VERBENA_CACHE_USERFAULTFD;' \
    'config->cache = VERBENA_CACHE_HOOKS; memory_hooks_detach();' \
    mpi/guest test_rdmacm_messages
mechanism "A release that the kernel has yet to report spoils a hit" $engine/mem/rcache_uffd.c \
    'return RCACHE_PROBE_PENDING;' 'return RCACHE_PROBE_GOOD;' \
    unit/rcache/storm no_thread_gets_a_stale_entry
mechanism "A hit notices a mapping that was replaced in silence" $engine/mem/rcache.c \
    'entry->probeable ? range' 'entry->probeable && false ? range' \
    cache/fabric test_ucx_loaded_late
mechanism "A mapped file is not cached" $engine/mem/rcache_watch.c \
    'mapping.backing != RCACHE_SHARED || watch->cache_shared' 'true' \
    cache/fabric test_every_way
mechanism "The cache is bounded" $engine/mem/rcache.c \
    'cache->stats.idle_bytes > cache->config.max_bytes ||' '' \
    cache/fabric test_slices
mechanism "Hooks that miss releases are not trusted with the cache" $host/cache.c \
    'else if (hooks_hear)' 'else if (true)' \
    mpi/guest test_hooks_that_miss_a_release
mechanism "The cache hears of releases that UCX makes" $host/memory_hooks.c \
    'report(range->address, range->size);' '(void) range;' \
    mpi/guest test_heap_shrinks_under_ucx
mechanism "The cache is closed before unloading" $engine/engine.c \
    'registrations_close(&engine->mem);' '' \
    faults/each-call test_some_calls

# Traffic

mechanism "Threads take turns" $engine/base/lock.c \
    'always = true;' 'always = false;' \
    mpi/fabric test_udcm_ib_threads
mechanism "Lost handshakes are sent again" opal/mca/common/rdgram/sender.c \
    'if (!rdgram_peer_transmit(peer, peer->route_count' \
    'if (flight->stamp == 0 && !rdgram_peer_transmit(peer, peer->route_count' \
    mpi/layouts test_64_ranks_with_loss_udcm
mechanism "Senders wait for credits" $engine/rc/conn.h \
    'return (int16_t) (conn->credits.limit - conn->credits.sent);' \
    'return conn ? 100 : 0;' \
    faults/fast-path test_no_send_meets_an_empty_queue
mechanism "Senders resume when a sleeping receiver wakes" $engine/rc/post.c \
    'conn_learn_credit(conn, credit);' '(void) credit;' \
    mpi/layouts test_sleeping_receiver_shared
mechanism "A late XRC peer opens the host's receive QP" $engine/cm/handshake.c \
    'return xrc_open_receive_qp(conn_of(link), number);' \
    'return link && number ? -ENOENT : -EINVAL;' \
    cpc/xrc test_send_qps_2_hosts_of_5
mechanism "Atomics need none from the device" $engine/cm/port.c \
    'config->device_atomics && devices_do_atomics(cm->rc);' \
    'true || devices_do_atomics(cm->rc);' \
    mpi/sites test_no_atomics
mechanism "Running out of QPs is explained" $engine/cm/peer_error.c \
    'fail_for_resources(remote->cm, cause);' '(void) fail_for_resources;' \
    mpi/sites test_out_of_qps

# Outages and endings

mechanism "Unconfirmed messages are sent again" $engine/peer/completion.c \
    'backlog_take_back(op);' 'op_release(op);' \
    faults/outages test_short_outages_udcm_ib
mechanism "Repeated messages are dropped" $engine/peer/receive.c \
    'if (distance_ahead(sequence, buffer) < 0) {' \
    'if (distance_ahead(sequence, buffer) < 0 && sequence->expected-- && false) {' \
    faults/outages test_short_outages_udcm_ib
mechanism "A link that is lost for good ends the job" $engine/async/watchdog.c \
    'peer_error_fail(&peer->remote, "unreachable");' '' \
    faults/outages test_link_lost_for_good
mechanism "Nothing waits for a disconnect event" $rdmacm/connection.c \
    'rdma_disconnect(connection->id);' \
    'rdma_disconnect(connection->id);
     for (struct rdma_cm_event *event; rdma_get_cm_event(connection->module->channel, &event);) {}' \
    mpi/sites test_lost_disconnect_events
mechanism "The QPs to a job that has left are freed" $engine/cm/lifecycle.c \
    '} else if (managed->conn.sq.in_flight == 0) {' '} else if (false) {' \
    mpi/sites long_udcm_spawn_rounds

# Stalled work. The simulator is told nothing of these.

mechanism "Simulated: waiting work holds no buffer" $engine/peer/backlog.c \
    'op->pool ? op_on_heap(op->kind, op->length) : NULL' 'NULL' \
    sim/seeds test_seeds
mechanism "Simulated: a waiting put holds no buffer" $engine/peer/transfer.c \
    $'leave_conn(transfer);\n    if (transfer->op.kind >= OP_FETCH_ADD) {' \
    'struct op *kept = transfer->bounce; transfer->bounce = NULL; leave_conn(transfer);
     transfer->bounce = kept; if (transfer->op.kind >= OP_FETCH_ADD) {' \
    sim/seeds test_seeds
mechanism "Simulated: attempts to connect back off" $engine/cm/dial.c \
    'FIRST_DELAY << MIN(slot->failures - 1, 20)' 'FIRST_DELAY' \
    sim/seeds test_seeds
mechanism "Simulated: a healthy peer has a reserve" $engine/peer/staging.c \
    'return op ? op :' 'return op || size <= mem->pools[POOL_LARGEST].size ? op :' \
    sim/seeds long_seeds
mechanism "Simulated: a lock passes unreceived messages" $engine/peer/backlog.c \
    'conn_for(peer, op, 0)' 'conn_for(peer, op, 1)' \
    sim/seeds test_seeds
mechanism "Simulated: peers hear of a port that is down" $engine/async/events.c \
    'notice_ports_down_soon(peer_of(conn->remote));' '' \
    sim/seeds long_seeds
mechanism "Simulated: a sender stops counting as busy" $engine/async/watchdog.c \
    'window_rest(conn);' '' \
    sim/seeds test_seeds
mechanism "Simulated: idle senders return credit" $engine/peer/notice.c \
    'if (surplus <= 0) {' 'if (surplus <= 0 || true) {' \
    sim/seeds test_seeds
mechanism "Simulated: a peer that may answer gets our modex data" $engine/peer/progress.c \
    'engine->has_locked_handlers = true;' '' \
    sim/seeds long_posted_receives
mechanism "Simulated: an answer goes once the modex data is there" $engine/peer/control.c \
    'dial_reconsider(&peer->remote);' '' \
    sim/seeds long_posted_receives
mechanism "Simulated: the host is asked about a stranger" $engine/async/watchdog.c \
    'if (peer->remote.has_modex) {' 'if (true) {' \
    sim/seeds test_a_peer_that_cannot_be_dialled_yet_is_not_given_up
mechanism "Simulated: a sleeping deputy is told of a pull" $engine/peer/pull.c \
    'context_watch(&engine->context, WATCH_BACKLOG);' '' \
    sim/seeds long_posted_receives
mechanism "Simulated: the deputy arms last" $engine/async/service.c \
    'application_away);
        pump_all(engine);' 'application_away); events_arm(engine); pump_all(engine);' \
    sim/seeds test_posted_receives
mechanism "Idle time is no part of an outage" $engine/cm/peer_error.c \
    'error->since += now - error->noted_at;' '' \
    stalls/progress test_the_notice_leaves_out_the_time_when_nothing_waited

# shellcheck source=test/adapters/mechanisms.sh
. "$VERBENA_SOURCE/test/adapters/mechanisms.sh"

# ibacm and RPC

mechanism "A changed LID is not answered from the cache" contrib/acm/resolver.c \
    $'load_changed_routes(resolver);\n        recheck_begin(resolver);' \
    'load_changed_routes(resolver);' \
    acm/changes test_lid_of_a_stock_peer_changes_under_a_route_file
mechanism "An address that moves is announced" contrib/acm/groups.c \
    $'resolver->port.name);\n        hosts_on_joined(resolver);' 'resolver->port.name);' \
    acm/changes test_address_moves_to_another_host
mechanism "Limited and full members share a group" contrib/acm/wire.c \
    'pkey |= PKEY_FULL_MEMBER;' '' \
    acm/resolve test_ports_and_partitions
mechanism "A late join reply is ignored" contrib/acm/groups.c \
    'if (!join) {' 'if (false) {' \
    unit/acm/changes port_down_twice_then_reregister_then_late_join_replies
mechanism "NFS writes of odd sizes are padded" contrib/rpcrdma/protocol/layout.c \
    'end = position + wire_padded(wire_chunk_length(call, &call->reads[i]));' \
    'end = position + wire_chunk_length(call, &call->reads[i]) / 4 * 4;' \
    rpc/guest test_nfs_3
mechanism "A bad RPC call gets an error reply" contrib/rpcrdma/server/call.c \
    'send_error(peer, header, error, 0);' '(void) error;' \
    rpc/fabric test_rogue_against_library_ib
