"""A throw-away Kerberos realm on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess

from support import eventually, free_port, missing

PATH = f"{os.environ['PATH']}:/usr/sbin"


class Realm:
    def __init__(self, folder):
        for program in ("krb5kdc", "kadmin.local", "kinit"):
            shutil.which(program, path=PATH) or missing(program)
        folder.mkdir(mode=0o700)
        self.folder, self.port = folder, free_port()
        (folder / "krb5.conf").write_text(f"""
[libdefaults]
 default_realm = EXAMPLE.TEST
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 qualify_shortname = ""
 udp_preference_limit = 1
 clockskew = 1
[realms]
 EXAMPLE.TEST = {{
  kdc = 127.0.0.1:{self.port}
  kdc_listen = 127.0.0.1:{self.port}
  kdc_tcp_listen = 127.0.0.1:{self.port}
  database_name = {folder}/db
  key_stash_file = {folder}/stash
 }}
[domain_realm]
 localhost = EXAMPLE.TEST
""")
        config = str(folder / "krb5.conf")
        self.env = {
            "KRB5_CONFIG": config,
            "KRB5_KDC_PROFILE": config,
            "KRB5CCNAME": f"FILE:{folder}/cache",
        }
        self.run("kdb5_util", "create", "-s", "-P", "master")
        for name in ("ada", "host/localhost"):
            self.run("kadmin.local", "-q", f"addprinc -randkey {name}")
            self.run("kadmin.local", "-q", f"ktadd -k {folder}/keytab {name}")

    def run(self, *command, check=True):
        env = os.environ | self.env | {"PATH": PATH}
        return subprocess.run(command, env=env, check=check, capture_output=True).returncode

    @contextlib.contextmanager
    def running(self):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        with subprocess.Popen(["krb5kdc", "-n"], env=os.environ | self.env | {"PATH": PATH}) as kdc:
            try:
                eventually(listening)
                yield self
            finally:
                kdc.terminate()
