#!/bin/sh
# The PRE and POST scripts of a pipeline's nodes. DAGMan runs them on the access point, in the
# node's folder. That machine may have no Python.
set -eu
action=$1

# Link what one job needs of earlier steps into the folder that it is sent. Each entry of its list
# has two lines: a number and a path, and then patterns for the files in that folder.
link() {
    to=$PWD/jupyter-condor-earlier-$1
    while IFS= read -r entry && IFS= read -r patterns; do
        number=${entry%% *} path=${entry#* }
        rm -rf "${to:?}/$number"
        [ -e "$path" ] || continue
        if [ -z "$patterns" ]; then
            cp -RsH "$path" "$to/$number"
            continue
        fi
        mkdir "$to/$number"
        (cd "$path" && for name in $patterns; do
            [ ! -e "$name" ] || printf '%s\0' "$path/$name"
        done) | xargs -0 -r ln -sf -t "$to/$number"
    done <"$1.earlier"
    echo "jc_earlier_kb = $(du -sLk --apparent-size "$to" | cut -f 1)" >"$1.disk"
}

# Before the jobs of a submit description: fail if an earlier step has, and else put the files of
# those steps into the working folder. The list has that folder, and then their results' folders.
place() {
    {
        IFS= read -r work
        while IFS= read -r results; do
            has_no_failure "$results"
            for listing in "$results"/[0-9]*.files; do
                [ ! -e "$listing" ] || copy_files "$results" "$work" <"$listing"
            done
        done
    } <earlier
}

has_no_failure() {
    for failed in "$1"/[0-9]*.failed; do
        [ ! -e "$failed" ] || exit 1
    done
}

copy_files() {
    while IFS= read -r line; do
        blob=${line%% *} line=${line#* }
        mode=${line%% *} path=${line#* }
        # A job must not write outside the folder, or to a hidden file.
        case "$blob" in *[!0-9a-z.]*) continue ;; esac
        case "$mode" in *[!0-7]* | ????*) continue ;; esac
        case "/$path" in */.* | *//*) continue ;; esac
        case "$(realpath -m "$2/$path")" in "$(realpath "$2")"/*) ;; *) continue ;; esac
        cmp -s "$1/$blob" "$2/$path" || install -D -m "$mode" -T "$1/$blob" "$2/$path"
    done
}

# After the job of a submit description: give it its result, or else say how it ended.
record() {
    if [ "$2" = "$3" ]; then
        cp "$1.result" "jupyter-condor-results/.$1.draft"
        mv "jupyter-condor-results/.$1.draft" "jupyter-condor-results/$1.0-1"
    else
        : >"jupyter-condor-results/$1.failed"
    fi
}

# After all steps: a node does not fail for its inputs, but the DAG as a whole is to.
check() {
    while IFS= read -r results; do has_no_failure "$results"; done <results
}

shift
case $action in
link | place | record | check) "$action" "$@" ;;
*) exit 2 ;;
esac
