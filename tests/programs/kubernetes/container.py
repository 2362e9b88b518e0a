"""Becomes a pod's first container, as a kubelet and a runtime would start it, with a binary for its image.

It takes a directory, the binary, and more arguments for that. With only the directory, it renews the volumes.
The directory's `pod.json` has the pod's `spec`, the `fields` of the downward API, the `variables` that the
kubelet adds, and the `files` of each volume by name.

The container has its own mounts and cgroup namespace, its user and its capabilities. It keeps the host's pids
and network, and has no seccomp filter.
"""

import base64
import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CLONE_NEWNS, CLONE_NEWCGROUP = 0x20000, 0x2000000
ACCOUNT = {"name": "account", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}

directory, *command = sys.argv[1:]
pod = json.loads(Path(directory, "pod.json").read_text())
spec, root = pod["spec"], Path(directory, "root")
container, volumes = spec["containers"][0], {volume["name"]: volume for volume in spec["volumes"]}
security = container["securityContext"]


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def inside(path):
    place = root / path.lstrip("/")
    place.mkdir(parents=True, exist_ok=True)
    return place


def bind(source, place, *, is_read_only, kind="--bind"):
    mount(kind, source, place)
    if is_read_only:
        mount("-o", "remount,bind,ro", place)


def lay_out_image():
    root.mkdir()
    mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", root)
    # A debug build is not static, and `setpriv` runs in here.
    for path in filter(os.path.exists, ["/usr", "/lib", "/lib64", "/sys"]):
        bind(path, inside(path), is_read_only=True)
    mount("-t", "proc", "proc", inside("/proc"))
    for source, place in [("/dev/null", inside("/dev") / "null"), (command[0], root / "correlator")]:
        place.touch()
        bind(source, place, is_read_only=False)


def project(place, files, volume):
    """One link leads to the present version of all the files."""
    place.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=place))
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_bytes(base64.b64decode(text) if "secret" in volume else text.encode())
        (version / name).chmod(volume.get("secret", {}).get("defaultMode", 0o644))
        os.chown(version / name, 0, spec["securityContext"].get("fsGroup", 0))
        if not (place / name).is_symlink():
            (place / name).symlink_to(f"..data/{name}")
    (place / "..next").symlink_to(version.name)
    (place / "..next").rename(place / "..data")


def lay_out_volumes():
    account = [ACCOUNT] if spec.get("automountServiceAccountToken", True) else []
    for each in container["volumeMounts"] + account:
        host = volumes.get(each["name"], {}).get("hostPath")
        source = host["path"] if host else Path(directory, each["name"])
        # What a kubelet would create on the host is the test's own.
        if host and host["type"] == "DirectoryOrCreate":
            source = Path(directory, f"host{source}")
            source.mkdir(parents=True, exist_ok=True)
        bind(source, inside(each["mountPath"]), is_read_only=each.get("readOnly"), kind="--rbind")


def rights():
    assert security["capabilities"]["drop"] == ["ALL"] and not security.get("privileged")
    added = "".join(f",+{name.lower()}" for name in security["capabilities"].get("add", []))
    user = [f"--reuid={security['runAsUser']}", f"--regid={security['runAsGroup']}", "--clear-groups"]
    escalation = [] if security.get("allowPrivilegeEscalation", True) else ["--no-new-privs"]
    return [f"--bounding-set=-all{added}", "--inh-caps=-all", *user, *escalation]


os.umask(0o022)
for name, files in pod["files"].items():
    project(Path(directory, name), files, volumes.get(name, {}))
if not command:
    sys.exit()
assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWCGROUP) == 0
mount("--make-rprivate", "/")
lay_out_image()
lay_out_volumes()
if security.get("readOnlyRootFilesystem"):
    mount("-o", "remount,bind,ro", root)
variables = pod["variables"]
for each in container["env"]:
    variables[each["name"]] = each.get("value") or pod["fields"][each["valueFrom"]["fieldRef"]["fieldPath"]]
arguments = [re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], each) for each in container["args"]]
setpriv = os.path.realpath(shutil.which("setpriv"))
os.chroot(root)
os.chdir("/")
os.execve(setpriv, [setpriv, *rights(), "/correlator", *arguments, *command[1:]], variables)
