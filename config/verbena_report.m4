# VERBENA_MISSING(WHAT, DEBIAN-PACKAGE, RPM-PACKAGE): stop, and name the remedy.
AC_DEFUN([VERBENA_MISSING],
         [AC_MSG_ERROR([$1 was not found. Install $2 (Debian, Ubuntu) or $3 (Fedora, RHEL).])])

# VERBENA_REQUIRE(VARIABLE, PKG-CONFIG-MODULE, DEBIAN-PACKAGE, RPM-PACKAGE)
AC_DEFUN([VERBENA_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [], [VERBENA_MISSING([$2], [$3], [$4])])])

# VERBENA_SUMMARY(PART, STATE): one line of the closing summary.
AC_DEFUN([VERBENA_SUMMARY], [
verbena_summary="$verbena_summary
$(printf '  %-22s %s' "$1:" "$2")"
])

AC_DEFUN([VERBENA_PRINT_SUMMARY], [
printf '\n%s\n%s\n\n' "$PACKAGE_STRING will be installed in $prefix" "$verbena_summary"
])
