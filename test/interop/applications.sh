# shellcheck shell=bash
# Programs from Debian, judged by their own checks. Each takes the hosts to run on.

# case_hpcc HOSTS ROWS COLUMNS PROBLEM-SIZE
case_hpcc() {
    sed -E "s/^[0-9]+( +Ps)/$2\\1/; s/^[0-9]+( +Qs)/$3\\1/; s/^[0-9]+( +Ns)/$4\\1/" \
        "$VERBENA_SOURCE/test/interop/hpccinf.txt" >hpccinf.txt
    job "$1" -x OPENBLAS_NUM_THREADS=1 hpcc
    assert_status 0
    assert_output '^Success=1$' hpccoutf.txt
    assert_output '^MPIRandomAccess_Errors=0$' hpccoutf.txt
    refute_output 'FAILED' hpccoutf.txt
    assert_carried
}

# case_netpipe HOSTS LARGEST-MESSAGE [OPTION...]
case_netpipe() {
    job "$1" NPopenmpi -i -u "${@:2}"
    assert_status 0
    refute_output 'Integrity check failed'
    assert test "$(count_matches 'Integrity check passed')" -ge 30
    assert_carried
}

case_mpi4py() {
    job "$1" /usr/bin/python3 -m mpi4py "$VERBENA_SOURCE/test/interop/exercise_mpi4py.py"
    assert_passed
    assert_carried
}
