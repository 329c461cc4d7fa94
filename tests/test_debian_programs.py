"""Debian's programs give the same results in a job as outside. docs/programs.md has the list.

Each file in tests/programs is a task: a bash script that starts in an empty directory, and whose
stdout and stderr are compared. Output that differs from run to run belongs in the file `log`, which
is shown after a failure. A task's line "# Packages:" is for tools/setup, and "# Tags:" may have:

    ci       It runs in every check. The others run with JOBFS_TEST_PROGRAMS=all.
    image    It also runs on an image that has its packages, with JOBFS_TEST_PROGRAMS=all.
    network  $URL is a page on loopback. For a job it is an HTTPS endpoint that the proxy inspects.
"""

import contextlib
import functools
import os
import re
import tempfile
import uuid
from pathlib import Path

import pytest

from harness import MIB, STAGE, host, machine, write
from harness.command import to_argv
from harness.mocks import Network, Response
from harness.mocks.servers import HttpServer

# Only root can give a task a network namespace without a user namespace, which changes results.
pytestmark = pytest.mark.root_only

RUNS_ALL = os.environ.get("JOBFS_TEST_PROGRAMS") == "all"
IMAGE_ROOT = STAGE / "debian-programs/root.tar"  # from `tools/setup debian programs`
USER = "jobfs-user"

SHOW_LOG = "trap '[[ $? == 0 || ! -f log ]] || tail -n 20 log >&2' EXIT\n"

# Gives a task a home and the private, writable places that a job has. The script stays as pid 1,
# so that what the task leaves running ends with it.
OUTSIDE = f"""
sed "/^{USER}:/s|/nonexistent|$HOME|" /etc/passwd > ../passwd
mount --bind ../passwd /etc/passwd
for place in /tmp /run /dev/shm; do mount -t tmpfs tmpfs $place; done
setpriv --reuid {USER} --regid {USER} --init-groups "$@"
exit
"""


def hello(_):
    """w3m reads until the connection ends."""
    return Response("hello\n", headers={"Content-Type": "text/plain", "Connection": "close"})


class Task:
    def __init__(self, path):
        self.name, self.script = path.stem, SHOW_LOG + path.read_text()
        self.tags = " ".join(re.findall(r"^# Tags: (.*)", self.script, re.MULTILINE)).split()

    @functools.cached_property
    def outside(self):
        """Its stdout and stderr as an ordinary user of the host, with no network but loopback."""
        top = Path(tempfile.mkdtemp(dir=STAGE / "work"))
        home, work = top / "home", top / "work"
        host(["install", "--directory", "--owner", USER, "--group", USER, top, home, work])
        with machine.loopback_only(), contextlib.closing(HttpServer("127.0.0.1", hello)) as page:
            done = host(["unshare", "--pid", "--kill-child", "--mount-proc",
                         "sh", "-ec", OUTSIDE, "sh", *to_argv(self.script)],
                        cwd=work, env={**user_environment(home), "URL": page.url})
        host(["rm", "-r", top])
        return [text.replace(str(work), "/artifacts").replace(str(home), "/sandbox")
                for text in (done.out, done.err)]


def user_environment(home):
    """Of someone who has told pip and npm to install in their home."""
    return {
        "PATH": f"{home}/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(home), "USER": USER, "LOGNAME": USER, "SHELL": "/bin/sh", "LANG": "C.UTF-8",
        "PIP_BREAK_SYSTEM_PACKAGES": "1", "npm_config_prefix": f"{home}/.local",
    }


TASKS = [Task(path) for path in sorted(STAGE.glob("tests/programs/*.sh"))]


def each_task(tag=None):
    tasks = [task for task in TASKS if tag in (None, *task.tags)]
    return pytest.mark.parametrize("task", tasks, ids=lambda task: task.name)


long = pytest.mark.skipif(not RUNS_ALL, reason="runs with JOBFS_TEST_PROGRAMS=all")


@pytest.fixture(autouse=True)
def own_network():
    """The daemon and its proxies reach nothing but the mocks."""
    with machine.loopback_only():
        yield


@pytest.fixture(params=["root", "rootless"])
def user(request):
    """Who runs the daemon."""
    return None if request.param == "root" else USER


def store_of(jobfs, user, parent):
    host(["install", "--directory", "--owner", user or "root", parent])
    return jobfs.other(store=parent / "store", user=user)


def assert_agrees(task, jobfs, prepare="", **options):
    expected = task.outside
    assert expected[0], "the task prints no result"
    with contextlib.closing(Network(jobfs)) as network:
        page = network.serve(respond=hello)
        host(["chown", jobfs.user or "root", jobfs.store, jobfs.store / "config.yaml"])
        if "network" in task.tags:
            options.update(policy=network.policy(page.endpoint(access="read-only")),
                           env=f"URL={page.url}")
        job = jobfs.run(prepare + task.script, quiet=True, id=uuid.uuid4().hex, **options)
    assert job.out == expected[0], job.err
    assert job.err == expected[1]
    assert ("GET /" in page.seen) == ("network" in task.tags)


@each_task(None if RUNS_ALL else "ci")
def test_in_the_default_sandbox(jobfs, tmp, user, task):
    assert_agrees(task, store_of(jobfs, user, tmp / "own"))


@pytest.fixture
def with_image(jobfs, user):
    """A store that has the image `programs`. The import is slow, so the tests share it."""
    shared = store_of(jobfs, user, STAGE / f"work/programs-{user or 'root'}")
    if not shared.store.exists():
        shared("image", "import", IMAGE_ROOT, "programs")
        shared("stop")
    return shared


@long
@each_task("image")
def test_on_an_image(with_image, task):
    prepare = "export PGHOST=/tmp\n"  # only root may write to Debian's /run
    assert_agrees(task, with_image, prepare, image="programs", user="sandbox")


@long
def test_java_trusts_the_job_after_its_store_is_rebuilt(with_image):
    [task] = [task for task in TASKS if task.name == "java"]
    rebuild = "{ update-ca-certificates --fresh; dpkg-reconfigure ca-certificates-java; } &> log\n"
    assert_agrees(task, with_image, rebuild, image="programs")


GARBAGE = """
public class Garbage {
    public static void main(String[] arguments) {
        byte[][] live = new byte[4000][];
        for (int i = 0; i < 200_000; i++) live[i % live.length] = new byte[10_000];
        System.out.println(Runtime.getRuntime().maxMemory());
    }
}
"""


def test_java_keeps_its_heap_within_the_jobs_memory(jobfs):
    job = jobfs.run(["java", "/inputs/Garbage.java"], input=write("Garbage.java", GARBAGE),
                    memory="256M")
    assert 40 * MIB < job.json < 256 * MIB


def compiled(name, source, command):
    return f"cat > {name} <<'END'\n{source}\nEND\n{command}"


COUNTS_CPUS = {
    "elixir": "elixir -e 'IO.puts(System.schedulers_online())'",
    "go": compiled("a.go", 'package main; import ("fmt"; "runtime")\n'
                   "func main() { fmt.Println(runtime.NumCPU()) }", "go run a.go"),
    "java": compiled("A.java", "class A { public static void main(String[] a) {"
                     "System.out.println(Runtime.getRuntime().availableProcessors()); } }",
                     "java A.java"),
    "mono": compiled("a.cs", "class A { static void Main() {"
                     "System.Console.WriteLine(System.Environment.ProcessorCount); } }",
                     "mcs a.cs; mono a.exe"),
    "node": "node -p 'os.availableParallelism()'",
    "r": "Rscript -e 'cat(parallel::detectCores())'",
    "ruby": "ruby -r etc -e 'puts Etc.nprocessors'",
    "rust": compiled("a.rs", 'fn main() { print!("{}", '
                     "std::thread::available_parallelism().unwrap()) }", "rustc a.rs; ./a"),
}


@long
@pytest.mark.parametrize("runtime", COUNTS_CPUS)
def test_a_runtime_counts_the_jobs_cpus(jobfs, runtime):
    assert jobfs.run(COUNTS_CPUS[runtime], cpus="1", memory="1G").json == 1


def test_the_docs_list_every_task():
    page = (STAGE / "docs/programs.md").read_text()
    rows = "".join(re.findall(r"^\|.*", page, re.MULTILINE))
    assert sorted(re.findall(r"`([\w-]+)`", rows)) == sorted(task.name for task in TASKS)
    assert f"{len(TASKS)} programs" in page
