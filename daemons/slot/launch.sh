#!/bin/sh
# A kernel job's executable. Its argument is the Python that is to run the agent and the kernel.
PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}
export PATH
if ! "$1" -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
    echo "The slot has no Python 3.9 or later called $1." >&2
    exit 78
fi
exec "$1" ./jupyter-condor-agent.pyz
