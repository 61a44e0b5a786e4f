# Finds the installed Open MPI through its compiler wrapper.
AC_DEFUN([VERBENA_CHECK_OMPI], [
AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=DIR], [the prefix of the Open MPI to build against (default: from PATH)])])
AS_CASE([$with_ompi], [''|yes], [ompi_path=$PATH], [ompi_path=$with_ompi/bin])
AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc], [], [$ompi_path])
AC_PATH_PROG([OMPI_INFO], [ompi_info], [], [$ompi_path])
AS_IF([test -z "$MPICC" || test -z "$OMPI_INFO"],
      [VERBENA_MISSING([Open MPI (mpicc and ompi_info in $ompi_path)], [libopenmpi-dev and openmpi-bin], [openmpi-devel])])

AC_MSG_CHECKING([the version of Open MPI])
OMPI_VERSION=$("$OMPI_INFO" --parsable | $SED -n 's/^ompi:version:full://p')
AC_MSG_RESULT([$OMPI_VERSION])
AS_CASE([$OMPI_VERSION], [4.1.*], [OMPI_MAJOR=4], [5.0.*], [OMPI_MAJOR=5],
        [AC_MSG_ERROR([Verbena needs Open MPI 4.1 or 5.0, and $OMPI_INFO reports "$OMPI_VERSION". Name another with --with-ompi=DIR.])])

for dir in $("$MPICC" --showme:incdirs); do
    MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $dir"
done
MPI_LIBS=$("$MPICC" --showme:link)
for dir in $("$MPICC" --showme:libdirs); do
    ompi_ldflags="$ompi_ldflags -L$dir"
done
OPAL_LIBS="$ompi_ldflags -lopen-pal"
ORTE_LIBS="$ompi_ldflags -lopen-rte -lopen-pal"

AC_MSG_CHECKING([for Open MPI's component headers])
for dir in $("$MPICC" --showme:incdirs); do
    for candidate in "$dir" "$dir/openmpi"; do
        test -f "$candidate/opal/mca/btl/btl.h" && ompi_devel=$candidate
    done
done
AC_MSG_RESULT([${ompi_devel:-no}])
AS_IF([test -z "$ompi_devel"],
      [AC_MSG_ERROR([this Open MPI lacks opal/mca/btl/btl.h. Install libopenmpi-dev, or build Open MPI with --with-devel-headers.])])
OMPI_CPPFLAGS="$MPI_CPPFLAGS -isystem $ompi_devel"
VERBENA_COMPLETE_OMPI_HEADERS

ompi_path_of() { "$OMPI_INFO" --parsable --path "$[]1" | $SED -n "s/^path:$[]1://p"; }

AC_SUBST([OMPI_VERSION])
AC_SUBST([OMPI_MAJOR])
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OPAL_LIBS])
AC_SUBST([ORTE_LIBS])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([mcadir], ['${libdir}'/verbena/openmpi$OMPI_MAJOR])
AM_CONDITIONAL([HAVE_ORTE], [test "$OMPI_MAJOR" = 4])
VERBENA_SUMMARY([Open MPI], [$OMPI_VERSION ($MPICC)])
])

# Open MPI 5.0 does not install the thread headers that its other headers include. The source tree
# comes last in the search, so it supplies only what is missing.
AC_DEFUN([VERBENA_COMPLETE_OMPI_HEADERS], [
AC_ARG_WITH([ompi-source],
            [AS_HELP_STRING([--with-ompi-source=DIR], [the unpacked source of that Open MPI, for headers that 5.0 does not install])])
ompi_threads_header=$($SED -n 's/^#define MCA_threads_base_include_HEADER "\(.*\)"/\1/p' "$ompi_devel/opal_config.h")
AS_IF([test -n "$ompi_threads_header" && test ! -f "$ompi_devel/$ompi_threads_header"], [
    AS_CASE([$with_ompi_source], [''|yes|no], [AC_MSG_ERROR([Open MPI $OMPI_VERSION did not install $ompi_threads_header,
which its other headers include. Unpack the source of the same version (on Debian: apt-get source
openmpi) and name it with --with-ompi-source=DIR. It need not be configured or built.])])
    AS_IF([test ! -f "$with_ompi_source/$ompi_threads_header"],
          [AC_MSG_ERROR([--with-ompi-source: $with_ompi_source has no $ompi_threads_header. Name the top folder of the source of Open MPI $OMPI_VERSION.])])
    ompi_source_version=$($SED -n 's/^major=//p; s/^minor=/./p; s/^release=/./p' "$with_ompi_source/VERSION" | tr -d '\n')
    AS_CASE([$OMPI_VERSION], ["$ompi_source_version"|"$ompi_source_version"[[a-z]]*], [],
            [AC_MSG_ERROR([--with-ompi-source: $with_ompi_source is version $ompi_source_version, and the installed Open MPI is $OMPI_VERSION.])])
    OMPI_CPPFLAGS="$OMPI_CPPFLAGS -idirafter $(cd "$with_ompi_source" && pwd)"
])
])
