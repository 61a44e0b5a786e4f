/* Preloaded, it unmaps behind the back of Open MPI's hooks, as some allocators and tools do. */
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int munmap(void *address, size_t length);

int munmap(void *address, size_t length)
{
    return (int) syscall(SYS_munmap, address, length);
}
