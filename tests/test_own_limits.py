"""A program finds its job's memory and CPUs wherever it looks, and of /sys the harmless parts."""

import ctypes
import errno
import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import MIB, SANITIZED, host, python, write
from harness.images import directory, import_busybox, sh
from test_limits import limited, service  # noqa: F401
from test_templates import make_image

LIMIT = (512 if SANITIZED else 128) * MIB
CPUS = os.sched_getaffinity(0)

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="the machine has one CPU")


@pytest.fixture
def jobs(limited):  # noqa: F811
    """A daemon that has cgroups."""
    return limited


def text_of(path):
    with open(path) as file:
        return file.read()


def meminfo(label):
    return int(re.search(rf"^{label}: +(\d+) kB$", text_of("/proc/meminfo"), re.M)[1]) * 1024


def cgroup_file(*names):
    [path] = filter(os.path.exists, [f"/sys/fs/cgroup/{name}" for name in names])
    return path


def memory_seen():
    scratch = os.statvfs("/tmp")
    return {
        "meminfo": meminfo("MemTotal"),
        "sysinfo": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "cgroup": int(text_of(cgroup_file("memory.max", "memory/memory.limit_in_bytes"))),
        "scratch": scratch.f_blocks * scratch.f_frsize,
    }


def cpus_seen():
    def numbers(pattern, path):
        return [int(number) for number in re.findall(pattern, text_of(path), re.M)]

    return {
        "affinity": sorted(os.sched_getaffinity(0)),
        "online": numbers(r"\d+", "/sys/devices/system/cpu/online"),
        "cpuinfo": numbers(r"^processor\t: (\d+)", "/proc/cpuinfo"),
        "stat": numbers(r"^cpu(\d+) ", "/proc/stat"),
    }


@pytest.mark.kernel
@pytest.mark.usefixtures("job_user")
def test_the_limits_are_wherever_programs_look(jobs):
    def look():
        quota = text_of(cgroup_file("cpu.max", "cpu/cpu.cfs_quota_us")).split()[0]
        return memory_seen(), cpus_seen(), os.cpu_count(), quota

    memory, cpus, count, quota = jobs.run(look, memory=str(LIMIT), cpus="0.9").json
    assert memory == dict.fromkeys(memory, LIMIT)
    assert cpus == dict.fromkeys(cpus, cpus["affinity"]) and len(cpus["affinity"]) == 1
    assert (count, quota) == (1, "90000")


def test_everyday_tools_see_the_limits(jobs):
    job = jobs.run("free -b | awk '/^Mem/ { print $2 }'; nproc; lscpu -p | grep -c '^[0-9]';"
                   "getconf _NPROCESSORS_ONLN; top -bn1 > /dev/null; uptime > /dev/null",
                   memory=str(LIMIT), cpus="1")
    assert job.out.split() == [str(LIMIT), "1", "1", "1"]


def test_an_image_sees_the_limits(jobs):
    script = sh("head -n1 /proc/meminfo; nproc; ls /sys/devices/system; ! mkdir /sys/new")
    job = jobs.run(script, image=import_busybox(jobs), memory=str(LIMIT), cpus="1")
    assert job.out.split()[:5] == ["MemTotal:", str(LIMIT // 1024), "kB", "1", "cpu"]
    assert "sys" not in jobs("diff", "--root", job.id).out


@pytest.mark.skipif(not shutil.which("java") or SANITIZED, reason="needs Java")
def test_java_sizes_its_heap_by_the_limit(jobs):
    flags = jobs.run("java -XX:+PrintFlagsFinal -version", memory="256M").out
    assert int(re.search(r" MaxHeapSize += (\d+)", flags)[1]) <= 128 * MIB


@pytest.mark.kernel
def test_the_figures_follow_the_jobs_own_use(jobs):
    def work():
        def ticks():
            return int(text_of("/proc/stat").split()[1])

        available, free, busy = meminfo("MemAvailable"), os.sysconf("SC_AVPHYS_PAGES"), ticks()
        held = b"x" * 40 * MIB
        taken = (free - os.sysconf("SC_AVPHYS_PAGES")) * os.sysconf("SC_PAGE_SIZE")
        while available - meminfo("MemAvailable") < len(held) // 2 or ticks() == busy:
            time.sleep(0.02)
        return taken, int(re.search(r"btime (\d+)", text_of("/proc/stat"))[1])

    taken, booted = jobs.run(work, memory=str(LIMIT), cpus="1").json
    assert 20 * MIB < taken < 60 * MIB
    assert abs(booted - int(re.search(r"btime (\d+)", text_of("/proc/stat"))[1])) <= 1


@needs_two_cpus
def test_a_job_gets_the_cpus_that_have_the_fewest_jobs(jobs):
    def cpu_of(job):
        [cpu] = job.exec(cpus_seen).json["affinity"]
        return cpu

    taken = [cpu_of(jobs.create(cpus="1")) for _ in range(min(len(CPUS) - 1, 3))]
    assert len(set(taken)) == len(taken)
    for _ in range(4):
        assert jobs.run(cpus_seen, cpus="1").json["affinity"][0] not in taken


@needs_two_cpus
def test_a_program_reads_back_the_affinity_that_it_set(jobs):
    def call(cpus):
        own = os.sched_getaffinity(0)
        for wanted in [cpus - own, cpus, own]:
            os.sched_setaffinity(0, wanted)
            assert os.sched_getaffinity(0) == wanted

    jobs.run(python(call, CPUS), cpus="1")


@pytest.mark.kernel
def test_signals_interrupt_neither_affinity_nor_an_offline_connect(jobs):
    def call():
        libc = ctypes.CDLL(None)
        mask = ctypes.create_string_buffer(128)
        udp = socket.socket(type=socket.SOCK_DGRAM)
        address = socket.AF_INET.to_bytes(2, "little") + bytes([0, 9, 127, 0, 0, 1]) + bytes(8)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
        results = {(libc.sched_getaffinity(0, 128, mask), libc.connect(udp.fileno(), address, 16))
                   for _ in range(20000)}
        signal.setitimer(signal.ITIMER_REAL, 0)
        return list(results)

    assert jobs.run(call, memory=str(LIMIT), cpus="1").json == [[0, 0]]


@pytest.mark.kernel
def test_a_process_that_outlives_its_command_still_sees_the_limit(jobs):
    job = jobs.create(memory=str(LIMIT))
    job.exec("cd /tmp; mkfifo go out; (read _ < go; getconf _PHYS_PAGES > out) >&- 2>&- &")
    job.exec("true")
    assert int(job.exec("cd /tmp; echo > go; cat out").out) * os.sysconf("SC_PAGE_SIZE") == LIMIT


def test_sysinfo_is_answered_through_stops_and_in_many_processes(jobs):
    def call():
        def ask():
            os._exit(len({os.sysconf("SC_PHYS_PAGES") for _ in range(2000)}))

        children = [os.fork() or ask() for _ in range(8)]
        for child in children * 20:
            os.kill(child, signal.SIGSTOP)
            os.waitid(os.P_PID, child, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            os.kill(child, signal.SIGCONT)
        return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]

    assert jobs.run(call, memory=str(LIMIT), cpus="1").json == [1] * 8


def test_sysinfo_refuses_a_bad_address(jobs):
    def call():
        return ctypes.CDLL(None, use_errno=True).sysinfo(None), ctypes.get_errno()

    assert jobs.run(call, memory=str(LIMIT)).json == [-1, errno.EFAULT]


def test_limits_above_the_machines_show_the_machine(jobs):
    job = jobs.run("nproc; getconf _NPROCESSORS_ONLN; head -n1 /proc/meminfo",
                   memory=str(2 * meminfo("MemTotal")), cpus=str(len(CPUS) + 1))
    assert job.out.split() == [str(len(CPUS))] * 2 + text_of("/proc/meminfo").split()[:3]


@pytest.mark.kernel
@pytest.mark.parametrize("options", [{}, {"writable_root": True, "user": "root"}, {"ro": "/sys"}])
def test_a_job_sees_no_other_cgroup_and_cannot_change_its_own(jobs, options):
    def look():
        limit = cgroup_file("memory.max", "memory/memory.limit_in_bytes")
        cgroups = [path for path, _, files in os.walk("/sys/fs/cgroup") if "cgroup.procs" in files]
        writable = [path for path in [limit, *cgroups, "/sys/fs/cgroup", "/proc/meminfo"]
                    if not os.statvfs(path).f_flag & os.ST_RDONLY]
        return [it for it in cgroups if not os.path.ismount(it)], writable, int(text_of(limit))

    jobs.create(memory="1G")
    assert jobs.run(look, memory=str(LIMIT), **options).json == [[], [], LIMIT]


@pytest.mark.kernel
def test_sys_has_the_processors_and_nothing_that_identifies_the_machine(jobfs):
    parts = ["devices/system/cpu", "devices/system/node", "kernel/mm/transparent_hugepage"]
    prune = " -o ".join(f"-path /sys/{part}" for part in parts)
    job = jobfs.run(f"find /sys \\( {prune} \\) -prune -print -o -links 2 -print -o -type f -print")
    assert sorted(job.out.split()) == [f"/sys/{it}" for it in parts if Path("/sys", it).exists()]
    assert jobfs.run("lscpu -p").out == host(["lscpu", "-p"]).out
    jobfs.run("grep ' /sys/' /proc/mounts | grep -v ' ro,'", status=1)


def test_a_granted_part_of_sys_shows_beside_the_rest(jobfs):
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/usr, /sys/class/mem]}")
    jobfs.run("ls /sys/class/mem /sys/devices/system/cpu/online", policy=policy)


def test_the_empty_sys_of_a_template_or_an_image_hides_nothing(jobfs, tmp):
    look = sh("ls /sys/devices/system/cpu/online")
    os.mkdir(make_image(tmp / "root") / "sys")
    jobfs.configure(f"templates: {{t: {{rootfs: {tmp}/root}}}}\n")
    jobfs.run(look, template="t")
    policy = write("p.yaml", "version: 1\nfilesystem_policy: {read_only: [/, /sys]}")
    jobfs.run(look, image=import_busybox(jobfs, directory("sys")), policy=policy)


def test_a_job_with_limits_can_be_given_network_later(jobs, network):
    api = network.serve()
    job = jobs.create(memory=str(LIMIT), cpus="1")
    job.exec(["curl", "-sS", "http://127.0.0.1:9"], status=7)
    jobs("policy", "set", job.id, network.policy(api.endpoint()))
    job.exec(["curl", "-fsS", "--noproxy", "*", api.url])
    assert job.exec(memory_seen).json["sysinfo"] == LIMIT


@pytest.mark.kernel
@needs_two_cpus
def test_a_job_sees_the_limits_of_the_daemons_own_cgroup(jobfs, service):  # noqa: F811
    (service / "memory.max").write_text("1G")
    (service / "cpu.max").write_text("50000 50000")
    jobfs.host(f"echo $$ > {service}/cgroup.procs; jobfs status; true")
    job = jobfs.run("awk '/MemTotal/ { print $2 }' /proc/meminfo; nproc")
    assert job.out.split() == [str(1024 * 1024), "1"]
    jobfs("stop")
