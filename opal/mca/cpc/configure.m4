AC_CONFIG_FILES([opal/mca/cpc/verbena-cpc.pc])
