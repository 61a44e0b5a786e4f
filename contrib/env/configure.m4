AC_SUBST([OMPI_SYSCONF_DIR], [$(ompi_path_of sysconfdir)])
