#include "contrib/acm/preload.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

#include "contrib/acm/lines.h"

static bool parse_host(struct lines *lines, char *line, struct address *host, union ibv_gid *gid)
{
    const char *host_word = lines_word(&line, " ");
    const char *gid_word = lines_word(&line, " ");
    const char *fault = address_parse(host, host_word);
    if (!gid_word) {
        lines_complain(lines, "expected \"NAME-OR-IP GID\", not \"%.64s\"", host_word);
        return false;
    }
    if (fault) {
        lines_complain(lines, "\"%.64s\" %s", host_word, fault);
        return false;
    }
    if (inet_pton(AF_INET6, gid_word, gid->raw) != 1 || !gid->global.interface_id ||
        gid->raw[0] == 0xff) {
        lines_complain(lines, "\"%.64s\" is not the GID of a port", gid_word);
        return false;
    }
    if (*line) {
        lines_complain(lines, "\"%.64s\" after the GID is ignored", line);
    }
    return true;
}

long preload_hosts(FILE *file, const char *name, preload_host_fn *load, void *context)
{
    long count = 0;
    int error = 0;
    struct lines lines;
    lines_begin(&lines, file, name);
    for (char *line; !error && (line = lines_next(&lines));) {
        struct address host;
        union ibv_gid gid;
        if (parse_host(&lines, line, &host, &gid)) {
            error = load(context, &host, &gid);
            count++;
        }
    }
    lines_end(&lines);
    return error ? error : count;
}

/* A route may name a LID whose header, which has the GUID, comes later. So both are gathered by LID
 * in one pass, and joined at the end. */
struct route_file {
    struct lines lines;
    const struct preload_port *port;
    enum {
        BEFORE_BLOCKS,
        IN_OUR_BLOCK,
        IN_OTHER_BLOCK
    } place;
    bool found_block;
    struct {
        struct preload_route route;
        unsigned long line; /* 0 if our block has no route to it */
    } by_lid[LID_FIRST_MULTICAST];
};

static bool word_is(const char *word, const char *expected)
{
    return word && strcasecmp(word, expected) == 0;
}

/* Loose on purpose: the routes under a damaged header must not pass for the previous block's. */
static bool looks_like_header(const char *line)
{
    return strncasecmp(line, "Channel", 7) == 0 || strncasecmp(line, "Switch", 6) == 0 ||
           strncasecmp(line, "Router", 6) == 0 || strcasestr(line, "base LID");
}

static bool parse_header(char *line, uint64_t *guid, uint64_t *lid)
{
    const char *kind = lines_word(&line, " ,");
    bool known = word_is(kind, "Switch") || word_is(kind, "Router") ||
                 (word_is(kind, "Channel") && word_is(lines_word(&line, " ,"), "Adapter"));
    return known && lines_number(lines_word(&line, " ,"), guid) &&
           word_is(lines_word(&line, " ,"), "base") && word_is(lines_word(&line, " ,"), "LID") &&
           lines_number(lines_word(&line, " ,"), lid);
}

static void read_header(struct route_file *file, char *line)
{
    uint64_t guid, lid;
    file->place = IN_OTHER_BLOCK;
    if (!parse_header(line, &guid, &lid) || guid == 0) {
        lines_complain(&file->lines, "expected \"Channel Adapter GUID, base LID N\"");
    } else if (!lid_is_unicast(lid)) {
        lines_complain(&file->lines, "the base LID must be from 1 to %d", LID_FIRST_MULTICAST - 1);
    } else {
        file->by_lid[lid].route.guid = guid;
        if (guid == file->port->guid && lid == file->port->lid) {
            file->place = IN_OUR_BLOCK;
            file->found_block = true;
        }
    }
}

/* Returns NULL, or what is wrong. An unreachable LID is left with MTU 0. */
static const char *parse_route(char *line, struct preload_route *route)
{
    static const char expected[] = "expected \"LID : SL : MTU : RATE\" or \"LID : UNREACHABLE\"";
    uint64_t lid, sl, mtu, rate;
    if (!lines_number(lines_word(&line, " :"), &lid)) {
        return expected;
    }
    if (!lid_is_unicast(lid)) {
        return "the LID must be from 0x0001 to 0xbfff";
    }
    *route = (struct preload_route){.lid = lid};
    const char *second = lines_word(&line, " :");
    if (word_is(second, "UNREACHABLE")) {
        return NULL;
    }
    if (!lines_number(second, &sl) || !lines_number(lines_word(&line, " :"), &mtu) ||
        !lines_number(lines_word(&line, " :"), &rate) || lines_word(&line, " :")) {
        return expected;
    }
    if (sl > 15) {
        return "the SL must be from 0 to 15";
    }
    if (mtu < IBV_MTU_256 || mtu > IBV_MTU_4096) {
        return "the MTU must be a code from 1 to 5";
    }
    if (rate < IBV_RATE_2_5_GBPS || rate > 63) {
        return "the rate must be a code from 2 to 63";
    }
    *route = (struct preload_route){.lid = lid, .sl = sl, .mtu = mtu, .rate = rate};
    return NULL;
}

static void read_route(struct route_file *file, char *line)
{
    struct preload_route route;
    const char *fault = parse_route(line, &route);
    if (fault) {
        lines_complain(&file->lines, "%s", fault);
        return;
    }
    if (file->place == BEFORE_BLOCKS) {
        lines_complain(&file->lines, "a route before the first header");
    }
    if (file->place != IN_OUR_BLOCK || !route.mtu) {
        return;
    }
    if (file->by_lid[route.lid].line) {
        lines_complain(&file->lines, "LID 0x%04x has a route on line %lu already", route.lid,
                       file->by_lid[route.lid].line);
        return;
    }
    route.guid = file->by_lid[route.lid].route.guid;
    file->by_lid[route.lid].route = route;
    file->by_lid[route.lid].line = file->lines.number;
}

static long load_routes(struct route_file *file, preload_route_fn *load, void *context)
{
    long count = 0;
    for (uint16_t lid = 1; lid < LID_FIRST_MULTICAST; lid++) {
        if (!file->by_lid[lid].line) {
            continue;
        }
        struct preload_route route = file->by_lid[lid].route;
        if (!route.guid) {
            route.guid = file->by_lid[lid_base(lid, file->port->lmc)].route.guid;
        }
        if (!route.guid) {
            file->lines.number = file->by_lid[lid].line;
            lines_complain(&file->lines, "no header gives the GUID of LID 0x%04x", lid);
            continue;
        }
        int error = load(context, &route);
        if (error) {
            return error;
        }
        count++;
    }
    return count;
}

long preload_routes(FILE *stream, const char *name, const struct preload_port *port,
                    preload_route_fn *load, void *context)
{
    struct route_file *file = calloc(1, sizeof(*file));
    if (!file) {
        return -ENOMEM;
    }
    file->port = port;
    lines_begin(&file->lines, stream, name);
    for (char *line; (line = lines_next(&file->lines));) {
        if (line[0] != '0' && looks_like_header(line)) {
            read_header(file, line);
        } else {
            read_route(file, line);
        }
    }
    long result = file->found_block ? load_routes(file, load, context) : -ENOENT;
    lines_end(&file->lines);
    free(file);
    return result;
}
