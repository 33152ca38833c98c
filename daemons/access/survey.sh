# Makes our folder in $parent, and prints what the access point has. The laptop types this into sh.
case $parent in
    "~" | "~/"*) parent=$HOME${parent#"~"} ;;
    /*) ;;
    *) parent=$HOME/$parent ;;
esac
root=$parent/.jupyter-condor
[ -d "$root" ] || mkdir -m 700 "$root" || exit
[ -O "$root" ] || { echo "$root belongs to another user." >&2; exit 1; }
chmod 700 "$root" && mkdir -p "$root/programs" && root=$(cd "$root" && pwd -P) || exit
echo "jc:root=$root"
echo "jc:machine=$(uname -m)"
echo "jc:submit=$(command -v condor_submit)"
echo "jc:programs=$(cd "$root/programs" && echo *)"
for python in /usr/bin/python3 python3 python3.13 python3.12 python3.11 python3.10 python3.9 \
    "$root"/programs/python-*/bin/python3; do
    "$python" -E -c '
import sys, zlib
assert sys.version_info >= (3, 9)
print("jc:python=" + sys.executable)
print("jc:version=%d.%d" % sys.version_info[:2], flush=True)
try:
    import htcondor2
    print("jc:bindings=" + htcondor2.version().split()[1])
except Exception:
    pass
' 2>/dev/null </dev/null && break
done
