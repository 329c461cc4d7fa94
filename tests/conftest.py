"""Gives each test a directory and a store, and fails it if it hangs or leaves anything behind."""

import contextlib
import functools
import os
import re
import shutil
import signal
import tempfile
import zlib
from pathlib import Path

import pytest

if "JOBFS_TEST_STAGE" not in os.environ:
    pytest.exit("start the suite with tests/run, which takes pytest's arguments", returncode=2)

from harness import SANITIZED, STAGE, host, machine, wait_until  # noqa: E402
from harness.api import Api  # noqa: E402
from harness.bucket import Bucket  # noqa: E402
from harness.mocks import Network  # noqa: E402
from harness.product import Jobfs, take_failed_assertion  # noqa: E402

TEST_SECONDS = int(os.environ.get("JOBFS_TEST_SECONDS", 120))  # raise it on a busy machine

# Who runs the daemon makes little difference to what these test, or they have one half only.
RUN_ONCE = {f"test_{name}.py" for name in """
    artifacts attribution bad_input birth_times bucket bucket_faults bucket_input
    bucket_upkeep clients commands costs crashes diff docs e2b e2b_wire endings export
    file_system following full_store history http_files http_images http_jobs http_routes
    image_commands image_formats image_import image_upkeep input_jobs listener manifests
    mcp model names network_policy notepad page pipeline ports power_cuts proxy quotas
    races real_work released reports restore root_model root_storage secrets settings
    shells store story templates tenants terminal types unnamed_files upkeep upstream""".split()}

# These feed the parsers malformed input.
ALWAYS_SANITIZED = {f"test_{name}.py" for name in """
    bad_input bucket_input e2b_wire http_routes image_formats image_import listener manifests proxy
    types""".split()}

# All that LeakSanitizer's tracer says if the process is killed while it is being checked.
KILLED_IN_LEAK_CHECK = re.compile(r"==\d+==Unable to get registers from thread \d+\.\n")

MOUNTED_BEFORE = machine.mount_points()  # such as the store that tools/demo leaves


def pytest_addoption(parser):
    parser.addoption("--part", metavar="K/N", help="run the Kth of N parts of the tests, from 0")


def pytest_configure():
    machine.adopt_orphans()
    # A shell starts a background job with this ignored, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def name_hash(item):
    return zlib.crc32(item.nodeid.encode())


def required_half(item):
    marker = item.get_closest_marker("root_only") or item.get_closest_marker("rootless_only")
    return marker and marker.name


def is_in_primary_half(item):
    """Each test has one primary half, root's or the rootless one, by its marker or by its name."""
    required = required_half(item)
    by_name = name_hash(item) % 2 == int(os.environ.get("JOBFS_TEST_ONCE", 0))
    is_for_root = required == "root_only" if required else by_name
    return is_for_root == (os.getuid() == 0)


def is_for_this_build(item):
    """In its primary half a test runs with either the sanitized or the plain build. The other half
    repeats it with the plain build."""
    if is_in_primary_half(item):
        is_in_third = name_hash(item) % 3 == int(os.environ["JOBFS_TEST_THIRD"])
        return SANITIZED == (is_in_third or item.path.name in ALWAYS_SANITIZED)
    return not (SANITIZED or required_half(item) or item.path.name in RUN_ONCE)


def is_in_part(item, part):
    number, count = map(int, part.split("/"))
    return name_hash(item) // 6 % count == number  # whatever its half and its third are


def pytest_collection_modifyitems(config, items):
    """tools/check saves time with two variables. JOBFS_TEST_ONCE runs each test in its primary half
    only; it is 0, or 1 to swap the halves. JOBFS_TEST_THIRD is 0, 1 or 2: the third of the tests
    that the sanitized build runs in place of the plain one."""
    part = config.getoption("part")
    for applies, is_selected in [("JOBFS_TEST_ONCE" in os.environ, is_in_primary_half),
                                 ("JOBFS_TEST_THIRD" in os.environ, is_for_this_build),
                                 (part, lambda item: is_in_part(item, part))]:
        if applies:
            config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
            items[:] = filter(is_selected, items)


def pytest_runtest_setup(item):
    if item.get_closest_marker("rootless_only" if os.getuid() == 0 else "root_only"):
        pytest.skip("belongs to the other half of the suite")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol():
    with machine.watchdog(TEST_SECONDS):
        yield


@pytest.fixture(autouse=True)
def no_failed_assertion():
    """Set up first, so it is checked after the other fixtures have stopped their programs."""
    yield
    if text := take_failed_assertion():
        pytest.fail(text, pytrace=False)


@pytest.fixture
def tmp():
    """The working directory. Unlike pytest's tmp_path, other users can enter it."""
    path = Path(tempfile.mkdtemp(dir=STAGE / "work"))
    path.chmod(0o755)
    os.chdir(path)
    yield path
    os.chdir(STAGE)
    for point in reversed(machine.mount_points()):
        if point.is_relative_to(path):
            machine.unmount(point)
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def tmpfs(tmp):
    """Makes a small disk, for root."""
    def mount(size):
        (tmp / "disk").mkdir()
        host(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", tmp / "disk"])
        return tmp / "disk"
    return mount


@pytest.fixture
def jobfs(tmp):
    reports = tmp / "reports"
    reports.mkdir()
    reports.chmod(0o1777)
    first = Jobfs(tmp, tmp / "store")
    yield first

    try:
        for each in first.instances:
            each.shut_down()
    finally:
        faults = end_processes() + end_mounts(tmp)
    faults += filter(None, (KILLED_IN_LEAK_CHECK.sub("", report.read_text(errors="replace"))
                            for report in reports.iterdir()))
    faults += {report for each in first.instances for report in each.sanitizer_reports()}
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.fixture(params=["user", "root"])
def job_user(request, monkeypatch):
    """Runs a test twice. The second time, each of its jobs is the root of a writable root: a real
    one under root's daemon, and otherwise a faked one."""
    if request.param == "root":
        for name in ("start", "create"):
            monkeypatch.setattr(Jobfs, name, functools.partialmethod(
                getattr(Jobfs, name), writable_root=True, user="root"))
    return request.param


@pytest.fixture
def network(jobfs):
    """Servers on loopback that the store's jobs can be granted: see harness/mocks."""
    with contextlib.closing(Network(jobfs)) as mocks:
        yield mocks


@pytest.fixture
def bucket(jobfs):
    """An S3 server for stores to share: see harness/bucket.py."""
    with contextlib.closing(Bucket(jobfs)) as server:
        yield server
        for each in jobfs.instances:
            each.shut_down()


@pytest.fixture
def api(jobfs):
    """A client of the store's HTTP API: see harness/api.py."""
    return Api.serve(jobfs)


def end_processes():
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not machine.descendants(), "every process has ended")
    left = machine.descendants()
    machine.kill_descendants()
    return [f"{name} ({pid}) was left running" for pid, name in left.items()] + machine.reap()


def end_mounts(tmp):
    ours = [tmp, "/run/jobfs"] if os.getuid() == 0 else [tmp]
    left = [point for point, kind, _ in machine.mounts()
            if kind.startswith("fuse") and any(map(point.is_relative_to, ours))
            and point not in MOUNTED_BEFORE]
    for point in left:
        machine.unmount(point)
    return [f"{point} was left mounted" for point in left]
