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
AS_CASE([$OMPI_VERSION], [4.1.*], [ompi_major=4],
        [AC_MSG_ERROR([Verbena needs Open MPI 4.1, and $OMPI_INFO reports "$OMPI_VERSION". Name another with --with-ompi=DIR.])])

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

ompi_path_of() { "$OMPI_INFO" --parsable --path "$[]1" | $SED -n "s/^path:$[]1://p"; }
OMPI_COMPONENT_DIR=$(ompi_path_of pkglibdir)

AC_SUBST([OMPI_VERSION])
AC_SUBST([OMPI_COMPONENT_DIR])
AC_SUBST([OMPI_CPPFLAGS])
AC_SUBST([OPAL_LIBS])
AC_SUBST([ORTE_LIBS])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
AC_SUBST([mcadir], ['${libdir}'/verbena/openmpi$ompi_major])
AM_CONDITIONAL([HAVE_ORTE], [test "$ompi_major" = 4])
VERBENA_SUMMARY([Open MPI], [$OMPI_VERSION ($MPICC)])
])
