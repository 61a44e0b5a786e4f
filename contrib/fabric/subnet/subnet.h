/* --opensm: a real subnet manager for the fabric. Each of these ends the program if it fails. */
#ifndef FABRIC_SUBNET_H
#define FABRIC_SUBNET_H

/* Checks that one subnet can hold the cluster, and leaves its ports waiting for the SM. */
void subnet_prepare(void);

/* On a host: starts the process that protocol.h describes, and waits until the SA answers. */
void subnet_launch(void);
_Noreturn void subnet_serve(int listening_fd);

#define SM_SYNTAX "status|stop|start|restart|pause|resume|reload | lid PORT|sm LID"
int command_sm(char **arguments);

#endif
