#!/bin/sh
# Starts a job's own program, for a job whose Cmd is a wrapper of ours. If the job's ad asks for it,
# this also collects the new files of every level, as HTCondor returns only those of the top level.
# It runs in any container, so it keeps to what BusyBox has too.
jc_scratch=${_CONDOR_SCRATCH_DIR:-$PWD}
jc_own=.jupyter-condor-files

# Usage: jc_attribute NAME AD-FILE. Sets jc_value.
jc_attribute() {
    jc_value=
    while IFS= read -r jc_line; do
        case $jc_line in "$1 = "*)
            jc_value=${jc_line#*= }
            jc_value=${jc_value#\"}
            jc_value=${jc_value%\"}
        esac
    done <"$2"
}

# HTCondor's own files, the job's /tmp and hidden folders are not results.
jc_find() {
    find . ! -name . \( -path './_condor_*' -o -path './.*.ad' -o -path './.chirp.*' \
        -o -path './.docker_*' -o -path ./tmp -o -path ./var/tmp -o -path ./var_tmp \
        -o -path './.*' -type d \) -prune -o ! -name . "$@"
}

jc_note_inputs() {
    { echo . && jc_find -print; } >$jc_own/before || return
    # A file that the job changes at once must still be newer than this list.
    until : >$jc_own/now && [ -n "$(find $jc_own/now -newer $jc_own/before)" ]; do
        [ -f $jc_own/now ] && command -v find >/dev/null || return
    done
}

# Moves each path of its input, unless that has already gone with its folder.
jc_move() {
    while IFS= read -r jc_path; do
        # HTCondor renews credentials in place, which does not make them results.
        case $1:${jc_path#./} in
            changed:*/*) ;;
            changed:*.cc | changed:x509* | "changed:${X509_USER_PROXY##*/}") continue ;;
        esac
        [ ! -e "$jc_path" ] || {
            mkdir -p "$jc_own/new/${jc_path%/*}" && mv "$jc_path" "$jc_own/new/$jc_path"
        } || return
    done
}

jc_collect() {
    jc_find -type l -print | grep -vxFf $jc_own/before | while IFS= read -r jc_path; do
        # A link would be broken on the submit host, and HTCondor holds a job for one to a folder.
        if [ -f "$jc_path" ]; then
            cp "$jc_path" $jc_own/copy && mv -f $jc_own/copy "$jc_path"
        else
            rm -f "$jc_path"
        fi
    done
    jc_find -print >$jc_own/after || return
    grep -vxFf $jc_own/before $jc_own/after >$jc_own/added
    [ $? -le 1 ] && jc_move added <$jc_own/added &&
        jc_find -type f -newer $jc_own/before -print >$jc_own/changed &&
        jc_move changed <$jc_own/changed
}

# Runs the program as a child, and passes on signals. Sets jc_status.
jc_run() {
    exec 3<&0
    "$@" <&3 3<&- &
    jc_child=$!
    for jc_signal in TERM HUP USR1 USR2; do
        trap "jc_again=1; kill -s $jc_signal $jc_child" $jc_signal
    done
    jc_again=1
    while [ -n "$jc_again" ]; do
        jc_again=
        wait $jc_child
        jc_status=$?
    done 2>/dev/null
    trap - TERM HUP USR1 USR2
}

# HTCondor may have started it in its own folder, on a shared disk. A job with credentials never is.
# A container may then not see the ad, so the submit writes the program's name here if it can.
jc_command= # @COMMAND@
[ -n "$jc_command" ] || { jc_attribute JupyterCondorCommand "$_CONDOR_JOB_AD"; jc_command=$jc_value; }
[ . -ef "$jc_scratch" ] || [ -n "${jc_credentials-}" ] || exec "$jc_command" "$@"

jc_attribute TransferOutput "$_CONDOR_JOB_AD"
case $jc_value in "$jc_own/"*) jc_collects=1 ;; *) jc_collects= ;; esac
[ -z "$jc_collects" ] || PATH=/usr/bin:/bin mkdir -p "$jc_scratch/$jc_own/new"

jc_attribute JupyterCondorSharedIn "$_CONDOR_JOB_AD"
jc_shared_in=$jc_value
jc_attribute FileSystemDomain "$_CONDOR_MACHINE_AD"
if [ -n "$jc_shared_in" ] && [ "$jc_shared_in" = "$jc_value" ]; then
    jc_attribute OrigIwd "$_CONDOR_JOB_AD"
    cd "$jc_value" && exec "$jc_command" "$@"
fi
jc_attribute JupyterCondorCommandTravels "$_CONDOR_JOB_AD"
if [ "$jc_value" = true ]; then
    jc_command=$jc_scratch/${jc_command##*/}
    PATH=/usr/bin:/bin chmod +x "$jc_command"
fi
[ -n "$jc_collects" ] || exec "$jc_command" "$@"

(export PATH=/usr/bin:/bin LC_ALL=C && jc_note_inputs) </dev/null
jc_run "$jc_command" "$@"
(
    export PATH=/usr/bin:/bin LC_ALL=C
    # Without the folder, HTCondor holds the job. That is better than losing files unnoticed.
    jc_collect || {
        echo "jupyter-condor could not collect the job's files. It needs find, grep and mv." >&2
        mv $jc_own/new $jc_own/incomplete
    }
) </dev/null
# A shell knows of a signal only by this status.
case $((jc_status - 128)) in 1 | 2 | 3 | 4 | 6 | 7 | 8 | 9 | 11 | 13 | 14 | 15 | 24 | 25)
    ulimit -c 0
    kill -$((jc_status - 128)) $$
esac
exit $jc_status
