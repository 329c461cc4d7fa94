"""`doctor` finds what is wrong with a machine, and a failed start uses the same words.

Each fault is staged for one process tree alone: in a mount namespace, or with a seccomp filter.
"""

import errno

import pytest

from harness import python, read, write
from harness.kernel import run_without


def checks(process):
    report = process.json
    assert report["ok"] == (process.status == 0)
    return {check["name"]: check for check in report["checks"]}


def without_landlock(*argv):
    return python(run_without, ["landlock_create_ruleset"], errno.ENOSYS, argv)


def assert_same_words(jobfs, staged, name, *words):
    found = checks(jobfs.host(staged("jobfs", "doctor", "--json"), status=1))[name]
    assert found["status"] == "failed"
    refusal = jobfs.host(staged("jobfs", "run", "--", "echo", "ran"), status=125)
    refusal.complains(found["detail"], *words)


def test_a_healthy_machine(jobfs):
    found = checks(jobfs("doctor", "--json"))
    assert found.pop("cgroups")["status"] in ("ok", "warning")
    assert found.pop("root")["status"] in ("ok", "warning")
    assert {name: check["status"] for name, check in found.items()} == dict.fromkeys(
        ["fuse", "namespaces", "overlayfs", "landlock", "seccomp", "store"], "ok")
    text = jobfs("doctor").out
    assert all(name in text and check["detail"] for name, check in found.items())


def test_doctor_leaves_a_running_job_alone(jobfs):
    job = jobfs.start("echo ready; read; touch a").expect("ready")
    assert checks(jobfs("doctor", "--json"))["store"]["status"] == "ok"
    assert job.send().wait().statuses == {"a": "available"}


def test_broken_settings(jobfs):
    jobfs.configure("nonsense: 1\n")
    assert_same_words(jobfs, lambda *argv: list(argv), "store", "config.yaml:1:1")


@pytest.mark.root_only
def test_a_fuse_device_that_only_root_may_open(jobfs, tmp):
    def staged(*argv):
        script = f"mount --bind {tmp}/fuse /dev/fuse; exec setpriv --reuid jobfs-user \"$@\""
        return ["unshare", "--mount", "sh", "-ec", script, "sh", "--regid", "jobfs-user",
                "--init-groups", *argv]

    jobfs.host("mknod -m 600 fuse c 10 229; install -d -m 700 -o jobfs-user store $HOME")
    assert_same_words(jobfs, staged, "fuse", "/dev/fuse", "chmod")


@pytest.mark.root_only
def test_no_fuse_device(jobfs):
    def staged(*argv):
        script = 'mount -t tmpfs tmpfs /dev; mknod -m 666 /dev/null c 1 3; exec "$@"'
        return ["unshare", "--mount", "sh", "-ec", script, "sh", *argv]

    assert_same_words(jobfs, staged, "fuse", "/dev/fuse", "modprobe")


@pytest.mark.root_only
def test_a_container_that_masks_part_of_proc(jobfs):
    """The kernel then refuses a user namespace a /proc of its own."""
    def staged(*argv):
        script = ("mount --bind /dev/null /proc/version;"
                  'exec setpriv --reuid jobfs-user --regid jobfs-user --init-groups "$@"')
        return ["unshare", "--mount", "sh", "-ec", script, "sh", *argv]

    jobfs.host("install -d -m 700 -o jobfs-user store $HOME")
    assert_same_words(jobfs, staged, "namespaces", "/proc")


@pytest.mark.root_only
@pytest.mark.parametrize("setting, words", [
    (1, ["AppArmor", "apparmor_parser -r",
         "sysctl kernel.apparmor_restrict_unprivileged_userns=0"]),
    (0, ["seccomp filter"]),
])
def test_ubuntus_restriction_of_user_namespaces(jobfs, tmp, setting, words):
    """AppArmor lets the namespace be made, and denies what needs a capability in it.

    A filter stands in for that denial, and a directory of files for the kernel's settings.
    """
    def staged(*argv):
        script = (f"mount --bind {tmp}/kernel /proc/sys/kernel;"
                  'exec setpriv --reuid jobfs-user --regid jobfs-user --init-groups "$@"')
        return python(run_without, ["sethostname"], errno.EPERM,
                      ["unshare", "--mount", "sh", "-ec", script, "sh", *argv])

    write("kernel/apparmor_restrict_unprivileged_userns", f"{setting}\n")
    write("kernel/cap_last_cap", read("/proc/sys/kernel/cap_last_cap").decode())  # for setpriv
    jobfs.host("install -d -m 700 -o jobfs-user store $HOME")
    assert_same_words(jobfs, staged, "namespaces", *words)


@pytest.mark.root_only
def test_a_container_whose_filter_lacks_only_pivot_root(jobfs):
    """That is Docker's, once it has CAP_SYS_ADMIN."""
    def staged(*argv):
        return python(run_without, ["pivot_root"], errno.EPERM, list(argv))

    assert_same_words(jobfs, staged, "namespaces", "seccomp=unconfined")


# Without privilege a filter needs no_new_privs, under which fusermount3 can't mount.
@pytest.mark.root_only
def test_a_kernel_without_landlock(jobfs):
    assert_same_words(jobfs, without_landlock, "landlock", "Landlock")


@pytest.mark.root_only
def test_best_effort_runs_without_landlock_and_says_so(jobfs):
    write("lenient.yaml", "version: 1\nlandlock: {compatibility: best_effort}\n")
    jobfs.host(without_landlock("jobfs", "status"))
    job = jobfs.run("echo ran", policy="lenient.yaml", quiet=True)
    assert job.out == "ran\n" and "Landlock" in job.err
