# shellcheck shell=bash
# Running commands and checking what they did. The header of harness.sh lists these functions.

status=0
run_in_progress=0

fail() {
    local frame=1
    while [[ ${BASH_SOURCE[frame]-} == "${BASH_SOURCE[0]}" ]]; do
        ((++frame))
    done
    echo "${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]}: $*" >&2
    exit 1
}

run() {
    echo "\$ $*"
    status=0 run_in_progress=1
    # The subshell keeps the traps, and their output, away from the two files.
    ("$@") >"$OUT" 2>"$ERR" || status=$?
    run_in_progress=0
    cat "$OUT" "$ERR"
    # mpirun prints this whenever its launch agent wins a harmless race with it.
    local race='plm:[rs]sh: Warning: setpgid(.*) failed in parent'
    if grep -q "$race" "$ERR"; then
        sed -i "/$race/d" "$ERR"
    fi
}

show_unfinished_run() {
    ((run_in_progress == 0)) || cat "$OUT" "$ERR"
}

wait_until() {
    local limit=$(($1 * ${VERBENA_TIME_FACTOR:-1})) started=$SECONDS
    shift
    until "$@"; do
        ((SECONDS - started <= limit)) || fail "still false after $limit s: $*"
        sleep 0.1
    done
}

assert() {
    "$@" || fail "false: $*"
}

refute() {
    if "$@"; then
        fail "true, and should not be: $*"
    fi
}

assert_equal() {
    [[ $1 == "$2" ]] || fail "${3:-the value} is '$2', not '$1'"
}

assert_status() {
    assert_equal "$1" "$status" "the exit status"
}

assert_failure() {
    ((status != 0)) || fail "the command succeeded, and should not have"
}

count_matches() {
    local files=("${@:2}") count result=0
    ((${#files[@]})) || files=("$OUT" "$ERR")
    count=$(cat "${files[@]}" | grep -acE -e "$1"; exit $((PIPESTATUS[0] || PIPESTATUS[1] > 1))) || result=$?
    ((result == 0)) || fail "cannot search ${files[*]} for /$1/"
    echo "$count"
}

assert_output() {
    local count
    count=$(count_matches "$@") || exit
    ((count > 0)) || fail "no line matches /$1/"
}

assert_count() {
    local count
    count=$(count_matches "${@:2}") || exit
    assert_equal "$1" "$count" "the number of lines that match /$2/"
}

refute_output() {
    assert_count 0 "$@"
}

assert_silent() {
    [[ ! -s $ERR ]] || fail "something was written to stderr"
}

# report_lines [FIRST-KEY]
report_lines() {
    grep -ahoE "verbena: ${1:-rank}=.*" "$OUT" "$ERR" || true
}

report_values() {
    report_lines '(rank|oob)' | sed -n "s/.* $1=\([^ ]*\).*/\1/p"
}

report_sum() {
    report_values "$1" | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

report_hosts() {
    report_values host | sort -u | wc -l
}

check_report_line() {
    local line=$1 key operator wanted actual
    [[ $2 =~ ^([a-z_]+)(=|!=|<=|>=|<|>)(.*)$ ]] || fail "'$2' is not a condition"
    key=${BASH_REMATCH[1]} operator=${BASH_REMATCH[2]} wanted=${BASH_REMATCH[3]}
    [[ $line =~ \ $key=([^ ]*) ]] || fail "no $key in: $line"
    actual=${BASH_REMATCH[1]}
    case $operator in
    '=') [[ $actual == "$wanted" ]] ;;
    '!=') [[ $actual != "$wanted" ]] ;;
    '<') [ "$actual" -lt "$wanted" ] ;;
    '<=') [ "$actual" -le "$wanted" ] ;;
    '>') [ "$actual" -gt "$wanted" ] ;;
    '>=') [ "$actual" -ge "$wanted" ] ;;
    esac || fail "$2 does not hold in: $line"
}

# check_report FIRST-KEY COUNT CONDITION...
check_report() {
    local lines line condition
    mapfile -t lines < <(report_lines "$1")
    if [[ $2 == *+ ]]; then
        ((${#lines[@]} >= ${2%+})) || fail "${#lines[@]} report lines, not ${2%+} or more"
    else
        assert_equal "$2" "${#lines[@]}" "the number of report lines"
    fi
    for line in "${lines[@]}"; do
        for condition in "${@:3}"; do
            check_report_line "$line" "$condition"
        done
    done
}

assert_report() {
    check_report rank "$@"
}

assert_oob_report() {
    check_report oob "$@"
}
