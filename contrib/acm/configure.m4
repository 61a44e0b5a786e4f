dnl The ibacm provider needs the daemon's header and libibumad.
PKG_CHECK_MODULES([IBUMAD], [libibumad], [acm_missing=], [acm_missing=libibumad-dev])
acm_saved_cppflags=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $IBVERBS_CFLAGS $IBUMAD_CFLAGS"
AS_IF([test -z "$acm_missing"], [AC_CHECK_HEADER([infiniband/acm_prov.h], [], [acm_missing=ibacm])])
CPPFLAGS=$acm_saved_cppflags
AM_CONDITIONAL([BUILD_ACM], [test -z "$acm_missing"])
AS_IF([test -z "$acm_missing"],
      [VERBENA_SUMMARY([ibacm provider], [yes])],
      [VERBENA_SUMMARY([ibacm provider], [left out: install $acm_missing])])
