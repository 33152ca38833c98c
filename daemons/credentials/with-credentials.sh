#!/bin/sh
# Gives a job its ticket and token, starts a helper that refreshes them, and then starts the job.
# @SETTINGS@
jc_scratch=${_CONDOR_SCRATCH_DIR:-$PWD}
# From HTCondor 25.10 this file is outside the scratch folder.
jc_chirp=${_CONDOR_CHIRP_CONFIG:-$jc_scratch/.chirp.config}
# They are in a subfolder, because HTCondor returns the new files of the top level as output.
jc_credentials=$jc_scratch/.jupyter-condor-credentials
for jc_name in $jc_names; do
    case $jc_name in
        ticket) export KRB5CCNAME="FILE:$jc_credentials/ticket" ;;
        token) export BEARER_TOKEN_FILE="$jc_credentials/token" && unset BEARER_TOKEN ;;
    esac
done

# Asks the submit host for its copy of $1, in HTCondor's chirp protocol. Only bash can open a socket.
jc_fetch() {
    [ -n "$jc_source" ] && bash -c '
        read -r host port cookie <"$1"
        exec 3<>"/dev/tcp/$host/$port" || exit
        printf "cookie %s\ngetfile %s\n" "$cookie" "${2// /\\ }" >&3
        read -r -t "$4" _ <&3 && read -r -t "$4" size <&3 || exit
        if [ "$size" -lt 0 ]; then # Newer shadows refuse to send an empty file.
            printf "stat %s\n" "${2// /\\ }" >&3
            read -r -t "$4" failed <&3 && [ "$failed" = 0 ] || exit
            read -r -t "$4" _ _ _ _ _ _ _ size _ <&3 && [ "$size" = 0 ] || exit
        fi
        head -c "$size" <&3 >"$3.part" && [ "$(wc -c <"$3.part")" -eq "$size" ] && mv "$3.part" "$3"
    ' fetch "$jc_chirp" "$jc_source/jupyter-condor-$1" "$jc_credentials/$1.offered" "$jc_timeout"
}

# Installs the offered $1 if it is new. An empty one means that its owner has withdrawn it.
jc_install() {
    jc_file=$jc_credentials/$1
    [ -f "$jc_file.offered" ] && jc_sum=$(cksum <"$jc_file.offered") || return
    if [ "$jc_sum" = "$(cat "$jc_file.sum")" ]; then
        rm -f "$jc_file.offered"
        return 1
    fi
    echo "$jc_sum" >"$jc_file.sum"
    mv "$jc_file.offered" "$jc_file"
    [ -s "$jc_file" ] || rm -f "$jc_file"
}

jc_refresh() {
    for jc_name in $jc_names; do
        jc_fetch "$jc_name" || jc_since_renewal=$((jc_since_renewal + jc_timeout))
        if jc_install "$jc_name" && [ "$jc_name" = ticket ]; then
            jc_after_new_ticket
            jc_since_renewal=$jc_renew_every # We do not know when it expires.
        fi
    done
}

jc_after_new_ticket() {
    [ ! -f "$jc_credentials/ticket" ] || eval "$jc_hook"
}

jc_keep_fresh() {
    jc_since_fetch=0
    while kill -0 $$; do
        if [ "$jc_since_fetch" -ge "$jc_period" ]; then
            jc_since_fetch=0
            jc_refresh
        fi
        if [ "$jc_since_renewal" -ge "$jc_renew_every" ]; then
            jc_since_renewal=0
            [ -f "$jc_credentials/ticket" ] && kinit -R && jc_after_new_ticket
        fi
        sleep 1
        jc_since_fetch=$((jc_since_fetch + 1)) jc_since_renewal=$((jc_since_renewal + 1))
    done
}

# HTCondor itself refreshes a proxy, so a job that has only that needs no helper.
[ -z "$jc_names" ] || (
    umask 077
    PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
    export PATH
    mkdir -p "$jc_credentials"
    for jc_name in $jc_names; do
        mv "$jc_scratch/jupyter-condor-$jc_name" "$jc_credentials/$jc_name.offered"
    done
    jc_since_renewal=0
    jc_refresh # A spooled job's input is as old as its submit.
    # From a subshell, so that the job does not find a child that it never started.
    jc_keep_fresh &
) </dev/null >/dev/null 2>&1

# job/run.sh follows here.
