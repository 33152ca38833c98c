"""A throw-away grid on loopback: a certificate authority, a VO, a token issuer and storage.

The server is all of the last three. Jobs call its `/use`, and it notes whom it took them for.
"""

import base64
import collections
import contextlib
import datetime
import http.server
import os
import shlex
import shutil
import ssl
import subprocess
import threading
import time
import urllib.parse

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from jupyter_condor.paths import write_private
from support import eventually, missing, script

PASS_PHRASE = "open sesame"
ADA, ISSUER = "/DC=test/O=Example/CN=Ada", "https://issuer.site.test"
PEM = serialization.Encoding.PEM
_KEYS = collections.defaultdict(lambda: rsa.generate_private_key(65537, 2048))
_INHERITS_ALL = bytes.fromhex("300c300a06082b06010505071501")
_OIDS = {"DC": x509.OID_DOMAIN_COMPONENT, "O": x509.OID_ORGANIZATION_NAME}


def _name(slashed):
    pairs = (each.split("=") for each in slashed.split("/")[1:])
    return x509.Name([x509.NameAttribute(_OIDS.get(k, x509.OID_COMMON_NAME), v) for k, v in pairs])


def _certificate(subject, key, issuer, signer, seconds, *extensions):
    now = datetime.datetime.now(datetime.UTC)
    made = x509.CertificateBuilder(
        _name(issuer),
        _name(subject),
        _KEYS[key].public_key(),
        x509.random_serial_number(),
        now - datetime.timedelta(seconds=60),
        now + datetime.timedelta(seconds=seconds),
    )
    made = made.add_extension(
        x509.SubjectKeyIdentifier.from_public_key(_KEYS[key].public_key()), False
    )
    for extension in extensions:
        made = made.add_extension(extension, not isinstance(extension, x509.SubjectAlternativeName))
    return made.sign(_KEYS[signer], hashes.SHA256()).public_bytes(PEM)


def _key(name, pass_phrase=None):
    how = serialization.NoEncryption()
    how = serialization.BestAvailableEncryption(pass_phrase.encode()) if pass_phrase else how
    return _KEYS[name].private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, how)


class Grid:
    def __init__(self, folder):
        self.folder, self.uses, self.stopped, self.issued = folder, [], False, []
        for name in ("certificates", "vomsdir/cms"):
            (folder / name).mkdir(parents=True)
        self.proxy_file, self.token_file = folder / "proxy", folder / "token"
        self._ca, host = "/DC=test/CN=Authority", "/DC=test/CN=localhost"
        authority = _certificate(
            self._ca, "ca", self._ca, "ca", 86400, x509.BasicConstraints(True, None)
        )
        (folder / "certificates/ca.pem").write_bytes(authority)
        subprocess.run(["openssl", "rehash", folder / "certificates"], check=True)
        names = x509.SubjectAlternativeName([x509.DNSName("localhost")])
        write_private(folder / "host.pem", self._signed(host, "host", names), 0o644)
        write_private(folder / "host.key", _key("host"))
        write_private(folder / "usercert.pem", self._signed(ADA, "user"), 0o644)
        write_private(folder / "userkey.pem", _key("user", PASS_PHRASE))
        self._server = self._listen()
        self.url = f"https://localhost:{(port := self._server.server_address[1])}"
        write_private(folder / "vomses", f'"cms" "localhost" "{port}" "{host}" "cms"\n', 0o644)
        (folder / "vomsdir/cms/localhost.lsc").write_text(f"{host}\n{self._ca}\n")
        self.env = {
            "X509_USER_PROXY": str(self.proxy_file),
            "X509_USER_CERT": str(folder / "usercert.pem"),
            "X509_USER_KEY": str(folder / "userkey.pem"),
            "X509_CERT_DIR": str(folder / "certificates"),
            "X509_VOMS_DIR": str(folder / "vomsdir"),
            "VOMS_USERCONF": str(folder / "vomses"),
            "BEARER_TOKEN_FILE": str(self.token_file),
        }

    def _signed(self, subject, key, *extensions):
        return _certificate(subject, key, self._ca, "ca", 86400, *extensions)

    @contextlib.contextmanager
    def running(self):
        thread = threading.Thread(target=self._server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield self
        finally:
            self._server.shutdown()
            self._server.server_close()
            thread.join()

    def need_voms(self):
        shutil.which("voms-proxy-init") or missing("voms-proxy-init")

    def proxy(self, seconds=3600, subject=ADA, path=None):
        """voms-proxy-init counts in minutes, so short proxies are made here."""
        info = x509.UnrecognizedExtension(
            x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), _INHERITS_ALL
        )
        first = _certificate(f"{subject}/CN=123", "proxy", subject, "user", seconds, info)
        write_private(
            path or self.proxy_file, first + _key("proxy") + self._signed(subject, "user")
        )
        self.issued += _key("proxy").decode().splitlines()[3:4]

    def new_token(self, seconds=3600, subject="ada"):
        now = int(time.time())
        claims = {"iss": ISSUER, "sub": subject, "iat": now, "exp": now + seconds}
        claims |= {"scope": "storage.read:/ compute.read", "jti": os.urandom(4).hex()}
        self.issued.append(token := jwt.encode(claims, _KEYS["issuer"], "RS256"))
        return token

    def token(self, *arguments):
        write_private(self.token_file, self.new_token(*arguments) + "\n")

    def token_command(self, seconds):
        return ["curl", "-skf", "--noproxy", "*", f"{self.url}/token?seconds={seconds}"]

    def use(self, kind):
        """A line of sh that prints whom the server takes its caller for, or `refused`."""
        curl = f"curl -sk --noproxy '*' {shlex.quote(f'{self.url}/use?kind={kind}')}"
        if kind == "x509":  # If TLS refuses the proxy, the second call reports that.
            return f'{curl} --cert "$X509_USER_PROXY" || {curl}'
        if kind == "token":
            return f"sed 's/^/Authorization: Bearer /' \"$BEARER_TOKEN_FILE\" | {curl} -H @-"
        negotiate = 'KRB5_CONFIG=krb5.conf curl -s --noproxy "*" --negotiate -u : "$SERVICE"'
        return f'{curl} -H "Kerberos-Said: $({negotiate})"'

    def job(self, *kinds):
        """It uses those credentials all the time, until `stop`."""
        calls = "".join(f"{self.use(kind)}\n" for kind in kinds)
        loop = f"while curl -skf --noproxy '*' {self.url}/go-on; do\n{calls}sleep 0.4\ndone"
        return {"executable": script(f"{kinds[0]}.sh", f"{loop} >/dev/null\ntouch done.txt")}

    def answers(self, kind):
        return [said for asked, said in self.uses if asked == kind]

    def wait_for(self, kind, expected):
        seen = len(self.answers(kind))
        print(f"{time.strftime('%X')}: waiting for {expected!r} as the answer to the {kind}")
        eventually(lambda: expected in self.answers(kind)[seen:], 100)

    def stop(self):
        self.stopped = True

    def _attribute_certificate(self, roles):
        out = self.folder / "roles.pem"
        command = [
            "voms-proxy-fake",
            "-q",
            "-pwstdin",
            "-voms",
            "cms",
            "-newformat",
            "-vomslife",
            "2",
        ]
        command += ["-hostcert", self.folder / "host.pem", "-hostkey", self.folder / "host.key"]
        command += ["-uri", self.url[8:], "-separate", out]
        command += [word for role in roles for word in ("-fqan", role)]
        subprocess.run(command, input=PASS_PHRASE + "\n", text=True, env=os.environ | self.env)
        text = "".join(out.read_text().splitlines()[1:-1])
        return base64.encodebytes(base64.b64decode(text)).decode()

    def _answer(self, request):
        address = urllib.parse.urlsplit(request.path)
        asked = dict(urllib.parse.parse_qsl(address.query))
        if address.path == "/go-on":
            return None if self.stopped else ""
        if address.path == "/token":
            return self.new_token(int(asked["seconds"]))
        if address.path == "/generate-ac":
            roles = dict.fromkeys([*asked.get("fqans", "/cms").split(","), "/cms"])
            made = self._attribute_certificate(roles)
            return f'<?xml version="1.0" encoding="UTF-8"?><voms><ac>{made}</ac></voms>'
        said = request.headers.get("Kerberos-Said") or "refused"
        if peer := request.connection.getpeercert():
            said = next(value for ((key, value),) in peer["subject"] if key == "commonName")
        with contextlib.suppress(jwt.InvalidTokenError):
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            said = jwt.decode(token, _KEYS["issuer"].public_key(), ["RS256"], issuer=ISSUER)["sub"]
        self.uses.append((asked["kind"], said))
        return f"{said}\n"

    def _listen(self):
        grid, context = self, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "host.pem", self.folder / "host.key")
        context.load_verify_locations(self.folder / "certificates/ca.pem")
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_ALLOW_PROXY_CERTS

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"  # voms-proxy-init takes no other.

            def do_GET(self):
                text = grid._answer(self)
                self.send_response(410 if text is None else 200)
                self.send_header("Content-Length", str(len(text or "")))
                self.end_headers()
                self.wfile.write((text or "").encode())

            def log_message(self, *arguments):
                pass

        Handler.do_0GET = Handler.do_GET  # voms-proxy-init first sends a 0.

        class Server(http.server.ThreadingHTTPServer):
            def finish_request(self, request, address):
                with contextlib.suppress(OSError), context.wrap_socket(request, True) as secure:
                    super().finish_request(secure, address)
                    secure.unwrap()

        return Server(("127.0.0.1", 0), Handler)
