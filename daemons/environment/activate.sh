# Unpacks and activates the environment that was sent with the job, if one was.
# A node may have no other program than the shell, so this uses none.
jc_sent=./jupyter-condor-environment
unset JUPYTER_CONDOR_ENVIRONMENT
if [ -d $jc_sent ]; then
    [ -f .jupyter-condor-env/activate ] ||
        LD_PRELOAD= $jc_sent/ld.so --library-path $jc_sent $jc_sent/python -X utf8 -m unpack ||
        exit 76
    . ./.jupyter-condor-env/activate
fi
