dnl verbena-fabric --opensm needs libibumad's headers. It looks for OpenSM and ibsim when it runs.
AC_CHECK_HEADER([infiniband/umad.h],
                [VERBENA_SUMMARY([Fabric with OpenSM], [yes])],
                [VERBENA_SUMMARY([Fabric with OpenSM], [left out: install libibumad-dev])])
AM_CONDITIONAL([HAVE_UMAD], [test "$ac_cv_header_infiniband_umad_h" = yes])
