#include "test/acm/question.h"

#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>

#include "contrib/acm/address.h"

static struct acm_ep_addr_data address_field(const char *text, uint32_t flags)
{
    struct address address;
    const char *fault = address_parse(&address, text);
    if (fault) {
        errx(2, "'%s' %s", text, fault);
    }
    struct acm_ep_addr_data field = {.flags = flags, .type = address.type};
    memcpy(field.info.addr, address.bytes, ACM_MAX_ADDRESS);
    return field;
}

struct acm_msg question_for(const char *source, const char *destination, uint32_t flags)
{
    struct acm_ep_addr_data fields[2] = {{.flags = flags, .type = ACM_EP_INFO_PATH}};
    struct ibv_path_record *path = &fields[0].info.path;
    size_t count = 1;
    path->reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
    if (strncmp(destination, "lid:", 4) == 0) {
        path->dlid = htobe16(atoi(destination + 4));
    } else if (strncmp(destination, "gid:", 4) == 0) {
        if (inet_pton(AF_INET6, destination + 4, &path->dgid) != 1) {
            errx(2, "'%s' is not a GID", destination);
        }
    } else {
        fields[0] = address_field(destination, ACM_EP_FLAG_DEST | flags);
        fields[count++] = address_field(source, ACM_EP_FLAG_SOURCE);
    }
    struct acm_msg message = {.hdr = {.version = ACM_VERSION,
                                      .opcode = ACM_OP_RESOLVE,
                                      .length = ACM_MSG_HDR_LENGTH + count * ACM_MSG_EP_LENGTH}};
    memcpy(message.data, fields, sizeof(fields));
    return message;
}
