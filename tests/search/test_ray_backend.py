import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, run

import psutil
import pytest

from tests.helpers import read_index_faces
from traitface import build_index
from traitface.reporting.serializers import serialize_index_report
from traitface.search.ray_backend import make_cluster_directory, make_local_cluster_environment

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the extra `ray`")

MACOS_TEMPORARY_DIRECTORY = "/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T"
MACOS_MAX_SOCKET_PATH_BYTES = 103

LOCAL_HEAD_SCRIPT = """
import ray, sys
print(ray.init("local", include_dashboard=False).address_info["gcs_address"], flush=True)
sys.stdin.read()
"""

# Every process of the new PID namespace ends with its first one.
UNSHARE = "unshare --user --map-root-user --net --pid --fork --kill-child --mount-proc".split()
CREATE_LINK = "ip link add name head0 type veth peer name worker0"

# The head has no CPU, so only the worker can describe photographs. The link is the only route of either.
CLUSTER_SCRIPT = f"""
set -eu
unshare --net sleep infinity &
holder=$!
while [ "$(readlink /proc/$holder/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.05; done
on_worker="nsenter --net=/proc/$holder/ns/net"
{CREATE_LINK} netns $holder
ip address add 192.0.2.1/30 dev head0
$on_worker ip address add 192.0.2.2/30 dev worker0
for device in lo head0; do ip link set $device up; done
for device in lo worker0; do $on_worker ip link set $device up; done
test -z "$(ip route show default)$($on_worker ip route show default)"
"$0" -m ray.scripts.scripts get-auth-token --generate >/dev/null
start="$0 -m ray.scripts.scripts start --disable-usage-stats --object-store-memory=100000000"
$start --head --node-ip-address=192.0.2.1 --port=6379 --num-cpus=0 --include-dashboard=false >&2
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1  # lets the worker and the driver leave loopback
$on_worker $start --address=192.0.2.1:6379 --node-ip-address=192.0.2.2 --num-cpus=1 >&2
"$0" -m traitface index "$1" --out "$2" --ray 192.0.2.1:6379 --json
"""


@pytest.fixture
def macos_temporary_directory():
    """A directory whose path is as long as that of macOS's temporary directory."""
    with tempfile.TemporaryDirectory() as parent:
        directory = Path(f"{parent}/x".ljust(len(MACOS_TEMPORARY_DIRECTORY), "x"))
        directory.mkdir()
        yield directory


def find_busy_worker(driver):
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::MapBatches" in " ".join(child.cmdline()):
                return child
    return None


def list_connections(driver, kind):
    connections = []
    for process in (driver, *driver.children(recursive=True)):
        with suppress(psutil.Error):
            connections += process.net_connections(kind)
    return connections


def test_index_on_local_ray_equals_local_index_when_worker_is_killed_and_tmpdir_is_long(
    image_directory, macos_temporary_directory, tmp_path
):
    directory = tmp_path / "photos"
    for copy_number in range(6):
        shutil.copytree(image_directory, directory / str(copy_number))
    (directory / "empty.jpg").touch()
    command = [sys.executable, "-m", "traitface", "index", directory, "--out", tmp_path / "ray", "--json"]
    environment = os.environ | {"TMPDIR": str(macos_temporary_directory)}
    with psutil.Popen([*command, "--ray", "local"], stdout=PIPE, env=environment) as driver:
        while not (worker := find_busy_worker(driver)):
            assert driver.poll() is None
            time.sleep(0.02)
        listeners = [item for item in list_connections(driver, "inet") if item.status == "LISTEN"]
        socket_paths = [item.laddr for item in list_connections(driver, "unix") if "/sockets/" in item.laddr]
        worker.kill()
        report = json.loads(driver.communicate()[0])
    assert {listener.laddr.ip.removeprefix("::ffff:") for listener in listeners} == {"127.0.0.1"}
    assert max(map(len, socket_paths)) <= MACOS_MAX_SOCKET_PATH_BYTES
    assert report == serialize_index_report(build_index(directory, tmp_path / "local"))
    assert read_index_faces(tmp_path / "ray") == read_index_faces(tmp_path / "local")


def test_index_on_ray_leaves_existing_cluster_running(small_directory, tmp_path):
    with make_cluster_directory() as home:
        environment = os.environ | make_local_cluster_environment(Path(home))
        head_command = [sys.executable, "-c", LOCAL_HEAD_SCRIPT]
        with psutil.Popen(head_command, env=environment, stdin=PIPE, stdout=PIPE) as head:
            address = head.stdout.readline().decode().strip()
            assert address.startswith("127.0.0.1:")
            command = [sys.executable, "-m", "traitface", "index", small_directory, "--out", tmp_path / "ray"]
            run([*command, "--ray", address], env=environment, check=True)
            ports = {item.laddr.port for item in list_connections(head, "inet") if item.status == "LISTEN"}
            head.communicate()
    assert int(address.partition(":")[2]) in ports
    assert len(read_index_faces(tmp_path / "ray")) == 3


def test_index_on_ray_equals_local_index_when_worker_is_in_another_network_namespace(
    image_directory, index_directory, tmp_path
):
    has_tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    if not has_tools or run([*UNSHARE, *CREATE_LINK.split()], capture_output=True).returncode:
        pytest.skip("needs the privilege to create network namespaces")
    with make_cluster_directory() as home:
        environment = os.environ | make_local_cluster_environment(Path(home))
        command = [*UNSHARE, "sh", "-c", CLUSTER_SCRIPT, sys.executable, image_directory, tmp_path / "ray"]
        result = run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["described"] == 34
    assert read_index_faces(tmp_path / "ray") == read_index_faces(index_directory)
