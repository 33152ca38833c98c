#!/bin/sh
# The executable of kernels and Python work. Usage: launch.sh PYTHON [PACKED-ENVIRONMENT]
PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}
export PATH
[ -z "$JC_HOME" ] || export HOME="$JC_HOME"
# HTCondor would hold a job that ends without this folder, which hides why it ended.
mkdir -p -m 700 jupyter-condor-results 2>/dev/null
# @ACTIVATE@
[ -z "$JUPYTER_CONDOR_ENVIRONMENT" ] || set -- "$JUPYTER_CONDOR_ENVIRONMENT/bin/python"
if [ -n "$2" ]; then
    packed=$PWD/.jupyter-condor-env
    if ! { mkdir "$packed" && tar -xf "./$2" -C "$packed" && rm -f "./$2"; }; then
        echo "The slot cannot unpack $2." >&2
        exit 78
    fi
    PATH=$packed/bin:$PATH
    set -- "$packed/bin/$1"
    [ ! -f "$packed/bin/conda-unpack" ] || "$1" "$packed/bin/conda-unpack"
fi
# A Python on a shared disk can be there and yet not start, as on a node with an older glibc.
starts() { [ -z "$JC_TRY_PYTHON" ] || "$1" -S -c ''; }
if ! command -v "$1" >/dev/null || ! starts "$1"; then
    echo "The slot has no Python 3.9 or later called $1, or it does not start." >&2
    for inputs in jupyter-condor-inputs-*; do
        [ ! -e "$inputs" ] || echo 77 >"jupyter-condor-results/${inputs##*-}.exit"
    done
    exit 77
fi
exec "$1" ./jupyter-condor.pyz
