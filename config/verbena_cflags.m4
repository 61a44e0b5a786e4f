# Warnings, and the switches for developers' builds.
AC_DEFUN([VERBENA_SETUP_CFLAGS], [
VERBENA_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wstrict-prototypes"

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [VERBENA_CFLAGS="$VERBENA_CFLAGS -Werror"])

AC_ARG_WITH([sanitizers],
            [AS_HELP_STRING([--with-sanitizers=LIST], [compile with -fsanitize=LIST])],
            [VERBENA_CFLAGS="$VERBENA_CFLAGS -fsanitize=$withval -fno-sanitize-recover=all -fno-omit-frame-pointer"])

AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build the libFuzzer targets (needs CC=clang)])])
AS_IF([test "$enable_fuzzers" = yes], [VERBENA_CFLAGS="$VERBENA_CFLAGS -fsanitize=fuzzer-no-link"])
AM_CONDITIONAL([BUILD_FUZZERS], [test "$enable_fuzzers" = yes])

# A sanitizer's symbols are resolved by the program, not by each library.
AS_IF([test -z "$with_sanitizers" && test "$enable_fuzzers" != yes], [NO_UNDEFINED_LDFLAGS=-Wl,--no-undefined])
AC_SUBST([NO_UNDEFINED_LDFLAGS])
AC_SUBST([VERBENA_CFLAGS])
])
