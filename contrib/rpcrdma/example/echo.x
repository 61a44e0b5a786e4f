typedef opaque text<>;

program ECHO_PROGRAM {
    version ECHO_VERSION {
        text ECHO(text) = 1;
    } = 1;
} = 0x20564e41;
