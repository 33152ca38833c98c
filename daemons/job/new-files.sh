# Runs in a job's scratch folder: before the job with the argument `before`, and again after it.
# HTCondor returns only the new files of the top level. This links the new and changed files of
# every level into one folder, which HTCondor then returns whole.
# The lines are joined into one for the job's ad, so each command ends in a semicolon.
export PATH=/usr/bin:/bin LC_ALL=C;
cd "$_CONDOR_SCRATCH_DIR" || exit;
own=.jupyter-condor-files;
# HTCondor's own files, the job's /tmp and hidden folders are not results.
list() {
    find . '(' -path './_condor_*' -o -path './.*.ad' -o -path './.chirp.*' -o -path './.docker_*'
        -o -path ./tmp -o -path ./var/tmp -o -path './.*' -type d ')' -prune
        -o -xtype f -printf '%T@ %s %p\0' | sort -z;
};
if [ "$1" = before ]; then
    mkdir -p $own/new && list >$own/before;
    # A credential that HTCondor renews must not come back as a changed file.
    find . -maxdepth 1 '(' -name '*.cc' -o -name 'x509*' -o -samefile "${X509_USER_PROXY:-.}" ')'
        -print0 >$own/secret;
    test -f $own/before; exit;
fi;
list | comm -z -13 $own/before - | cut -z -d ' ' -f 3- | sort -z >$own/changed;
sort -z $own/secret | comm -z -13 - $own/changed >$own/wanted;
xargs -0r -a $own/wanted cp -lL --parents -t $own/new ||
    xargs -0r -a $own/wanted cp -L --remove-destination --parents -t $own/new;
