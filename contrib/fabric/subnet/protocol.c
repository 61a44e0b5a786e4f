#include "contrib/fabric/subnet/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

struct sockaddr_un subnet_address(void)
{
    return (struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = SUBNET_SOCKET};
}

int subnet_connect(enum subnet_request request, struct place place)
{
    struct sockaddr_un address = subnet_address();
    struct subnet_greeting greeting = {request, place};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    if (connect(fd, (struct sockaddr *) &address, sizeof(address)) != 0 ||
        send(fd, &greeting, sizeof(greeting), MSG_NOSIGNAL) < 0) {
        int error = errno;
        close(fd);
        return -error;
    }
    return fd;
}
