"""A home on real NFSv4 with sec=krb5, and a root-started pool with our credential monitor."""

import pytest

REALM = """
cat > /etc/krb5.conf <<END
[libdefaults]
 default_realm = EXAMPLE.TEST
 forwardable = true
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 rdns = false
[realms]
 EXAMPLE.TEST = {
  kdc = 127.0.0.1
 }
[domain_realm]
 .example.test = EXAMPLE.TEST
END
cat > /etc/krb5kdc/kdc.conf <<END
[kdcdefaults]
 kdc_listen = 127.0.0.1:88
 kdc_tcp_listen = 127.0.0.1:88
[realms]
 EXAMPLE.TEST = {
  max_life = 10h
  max_renewable_life = 7d
 }
END
kdb5_util create -s -P master
kadmin.local <<END
addprinc -pw secret ada
addprinc -randkey nfs/guest.example.test
ktadd nfs/guest.example.test
END
install -d -o ada -m 700 /export/ada
mkdir -p /nfs /etc/nfs.conf.d
install -d -m 1777 /var/local/markers
printf '[General]\\nDomain = example.test\\nLocal-Realms = EXAMPLE.TEST\\n' > /etc/idmapd.conf
cat > /etc/nfs.conf.d/test.conf <<END
[nfsd]
host=127.0.0.1
vers3=n
grace-time=10
lease-time=10
[gssd]
cred-cache-directory=/tmp:/var/lib/condor-gssd
END
echo '/export 127.0.0.1(rw,sec=krb5,fsid=0,no_subtree_check)' > /etc/exports
modprobe -a nfsd nfsv4 rpcsec_gss_krb5
systemctl start krb5-kdc
systemctl restart rpc-svcgssd rpc-gssd nfs-server
mount -t nfs4 -o sec=krb5 guest.example.test:/ /nfs
"""
# The startd and its jobs keep running. Unmounting drops what the kernel remembers of the tickets.
REBOOT = """
master=$(pgrep -x condor_master)
kill -STOP $master
pkill -KILL -x condor_schedd
pkill -KILL -x condor_shadow
rm -f /tmp/krb5cc_1001*
until umount /nfs; do sleep 1; done
systemctl restart rpc-gssd
mount -t nfs4 -o sec=krb5 guest.example.test:/ /nfs
kill -CONT $master
"""
CREDMON = """
install -d -m 700 /var/lib/condor-kerberos
cat > /etc/condor/config.d/71-quick.conf <<END
CREDMON_KRB_OPTIONS = --gssd /var/lib/condor-gssd --period 2 --sweep-delay 5
SEC_CREDENTIAL_REFRESH = 2
CREDD_POLLING_TIMEOUT = 90
END
systemctl restart condor
"""
MARKERS = "/var/local/markers"
JOB = f"""#!/bin/sh
echo start >> {MARKERS}/starts-$1
until [ -e {MARKERS}/gate-$1 ]; do sleep 1; done
echo done > result-$1
if [ -n "$KRB5CCNAME" ]; then /usr/bin/kvno nfs/guest.example.test; fi
"""
AT_HOME = "export HOME=/nfs/ada\n"
SIGN_IN = "echo secret | jupyter-condor ticket login"


def until(condition):
    return f"for _ in $(seq 200); do ({condition}) && break; sleep 1; done; {condition}\n"


def description(name):
    lines = f"executable = job.sh\narguments = {name}\nlog = {name}.log\noutput = {name}.out\n"
    return f"<<END\n{lines}should_transfer_files = YES\nrequest_memory = 32\nqueue\nEND\n"


def starts(guest, name):
    return guest.sh(f"cat {MARKERS}/starts-{name}").split().count("start")


@pytest.fixture(scope="module")
def site(root_pool):
    root_pool.sh(REALM)
    root_pool.sh(f"{SIGN_IN}\ncd /nfs/ada\ninstall /dev/stdin job.sh <<'END'\n{JOB}END", "ada")
    return root_pool


def test_a_reboot_restarts_a_plain_job_and_not_ours(site):
    def as_ada(script):
        return site.sh(AT_HOME + script, "ada")

    printed = as_ada(
        f"cd; condor_submit - {description('plain')}"
        f"jupyter-condor submit - 2>&1 {description('ours')}"
        + until(f"test -e {MARKERS}/starts-plain -a -e {MARKERS}/starts-ours")
    )
    assert printed.count("cannot be opened without a Kerberos ticket") == 1
    assert "A reboot would hold running jobs" in as_ada("jupyter-condor doctor || true")
    site.sh(REBOOT)
    held = "condor_q -hold -af Args HoldReasonCode HoldReasonSubCode | grep plain"
    assert as_ada(f"if ls /nfs/ada; then exit 1; fi\n{until(held)}").endswith("plain 14 13")
    ended = "condor_q -constraint 'JobStatus == 4' -af Args | grep ours"
    printed = as_ada(f"touch {MARKERS}/gate-ours\n{until(ended)}jupyter-condor fetch 2>&1 || true")
    assert "/nfs/ada cannot be opened" in printed

    printed = as_ada(
        "export JUPYTER_CONFIG_DIR=/home/ada/release; mkdir $JUPYTER_CONFIG_DIR\n"
        "echo 'c.CondorSettings.release_when_folder_opens = True'"
        " > $JUPYTER_CONFIG_DIR/jupyter_condor_config.py\n"
        f"touch {MARKERS}/gate-plain; {SIGN_IN} 2>&1; cd\n"
        + until("test -e result-plain")
        + "cat result-ours; grep -c '^005' ours.log"
    )
    assert ("Fetched the results" in printed, "Released job" in printed) == (True, True)
    assert printed.endswith("done\n1")
    assert (starts(site, "plain"), starts(site, "ours")) == (2, 1)


def test_a_named_run_is_kept_in_a_home_on_nfs(site):
    code = "import jupyter_condor as jc; print(jc.Pool().{}.results(timeout=600))"
    printed = site.sh(
        f"{AT_HOME}{SIGN_IN} >/dev/null 2>&1; cd\n"
        f"""python3 -c '{code.format('map(abs, [-3], name="scan")')}'\n"""
        "ls .local/state/jupyter-condor/runs\n"
        + until("condor_history -const 'JobBatchName == \"scan\"' -af 'StageInStart > 0' | grep ."),
        "ada",
    )
    assert printed.split()[:3] == ["[3]", "scan", "true"]


def test_the_credential_monitor_renews_opens_the_home_and_sweeps(site):
    site.install_config("credmon", "/usr/local/bin/jupyter-condor-credmon", mode=755)
    site.install_config("submit", "/etc/condor/config.d/70-kerberos.conf")
    site.sh(CREDMON + until("condor_status | grep -q slot1 && condor_q"))
    site.sh(
        f"{AT_HOME}echo secret | kinit; jupyter-condor ticket forward | grep credd\n"
        "jupyter-condor doctor | grep '^ok .*credd'\n"
        "jupyter-condor shell --forward-ticket --memory 256MB -c klist | grep 'cache: .*/ada.cc'\n"
        "echo secret | kinit -l 30s -r 1d; cd\n"
        f"jupyter-condor submit - --forward-ticket --no-reboot-safe {description('site')}"
        + until(f"test -e {MARKERS}/starts-site")
        + "condor_q -af SendCredential Cmd | grep -x 'true /nfs/ada/job.sh'\n"
        "test ! -e /var/tmp/jupyter-condor-1001/tickets",
        "ada",
    )
    site.sh(f"cp /tmp/krb5cc_1001 /root/first\n{REBOOT}")
    printed = site.sh(
        until("! klist -s /root/first")
        + f"touch {MARKERS}/gate-site\n"
        + until("test -e /export/ada/result-site")
        + "stat -c '%U %a' /var/lib/condor-gssd/krb5cc_1001; cat /export/ada/site.out"
    )
    assert printed.splitlines() == ["ada 600", "nfs/guest.example.test@EXAMPLE.TEST: kvno = 2"]
    assert starts(site, "site") == 1
    site.sh(
        "test ! -e /export/ada/ada.cc; touch /var/lib/condor-kerberos/ada.mark\n"
        + until("! ls /var/lib/condor-kerberos /var/lib/condor-gssd | grep -e ada -e krb5cc")
    )
