/* Stands in for this folder in a build without libibumad's headers. */
#include "contrib/fabric/subnet/subnet.h"

#include "contrib/fabric/launcher/launcher.h"

static _Noreturn void refuse(void)
{
    die(EXIT_FABRIC, "this build has no --opensm; install libibumad-dev and build again");
}

void subnet_prepare(void)
{
    refuse();
}

void subnet_launch(void)
{
    refuse();
}

int command_sm(char **arguments)
{
    (void) arguments;
    refuse();
}
