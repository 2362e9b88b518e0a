"""A real etcd and kube-apiserver on loopback, with RBAC on. Takes their directory, and one for its files.

It writes `kubeconfig` and `ca.crt` there, prints the server's port, and answers each line with a line:

METHOD PATH [BODY]           the status and the body of an administrator's request; a PATCH merges
as TOKEN METHOD PATH [BODY]  the same with this token
stop, start                  kills the API server, or starts it again and waits until it is ready
controllers                  starts those of Deployments and ReplicaSets
"""

import http.client
import json
import secrets
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

programs, directory = map(Path, sys.argv[1:])
admin = secrets.token_hex()
running = {}
connection = None


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def start(program, arguments):
    with open(directory / f"{program}.log", "ab") as log:
        command = [programs / program, *arguments.split()]
        running[program] = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)


def stop(program):
    running[program].kill()
    running.pop(program).wait()


def request(token, method, path, body=None):
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    connection.request(method, path, body, {"Authorization": f"Bearer {token}", "Content-Type": kind})
    response = connection.getresponse()
    return response.status, response.read().decode()


def start_server():
    global connection
    start(
        "kube-apiserver",
        f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=RBAC
        --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens
        --service-account-issuer=https://127.0.0.1 --service-account-key-file=ca.crt
        --service-account-signing-key-file=ca.key --disable-admission-plugins=ServiceAccount""",
    )
    trust = ssl.create_default_context(cafile=directory / "ca.crt")
    while True:
        for program, process in running.items():
            if process.poll() is not None:
                sys.exit((directory / f"{program}.log").read_text()[-4000:])
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust)
        try:
            if request(admin, "GET", "/readyz")[0] == 200:
                return
        except OSError:
            pass
        time.sleep(0.1)


def write_credentials():
    new = "openssl req -config /dev/null -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for command in [
        "-subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign"
        " -addext basicConstraints=critical,CA:TRUE",
        "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]:
        subprocess.run(f"{new} {command}".split(), cwd=directory, check=True, capture_output=True)
    (directory / "tokens").write_text(f"{admin},admin,admin,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(directory / "ca.crt")}
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": admin}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (directory / "kubeconfig").write_text(json.dumps(kubeconfig))


def obey(line):
    match line.split(" ", 2):
        case ["stop"]:
            stop("kube-apiserver")
        case ["start"]:
            start_server()
        case ["controllers"]:
            options = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false"
            start("kube-controller-manager", f"{options} --controllers=deployment,replicaset")
        case ["as", token, rest]:
            return request(token, *rest.split(" ", 2))
        case words:
            return request(admin, *words)
    return 200, "{}"


port, *etcd_ports = free_ports(3)
etcd, peer = (f"http://127.0.0.1:{each}" for each in etcd_ports)
write_credentials()
try:
    start(
        "etcd",
        f"""--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd}
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}""",
    )
    start_server()
    print(port, flush=True)
    for line in sys.stdin:
        status, body = obey(line.strip())
        print(status, body.replace("\n", " "), flush=True)
finally:
    for program in list(running):
        stop(program)
