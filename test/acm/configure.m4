dnl The system tests run a copy of the ibacm provider under sanitizers, unless the whole build has some.
AS_IF([test -z "$with_sanitizers"],
      [ACM_TEST_SANITIZERS="-fsanitize=address,undefined -fno-sanitize-recover=all"])
AC_SUBST([ACM_TEST_SANITIZERS])
