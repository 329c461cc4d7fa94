"""What overlayfs is given: the mount of images' layers, and a job's root on the store's mount."""

import errno
import mmap
import os

import pytest

from harness import MIB, fails_with, machine, noise, python, sha256
from harness.images import directory, file, hard_link, import_busybox, import_debian, sh, symlink


def layer_mounts():
    return [point for point, kind, _ in machine.mounts()
            if kind == "fuse.jobfs" and point.suffix == ".layers"]


@pytest.fixture
def new_mounts():
    """Gives a function that lists the mounts of layers that this test has made."""
    before = layer_mounts()
    return lambda: [point for point in layer_mounts() if point not in before]


def test_it_lasts_from_the_first_image_until_the_daemon_stops(jobfs, new_mounts):
    image = import_busybox(jobfs)
    jobfs.run("true")
    assert new_mounts() == []
    jobfs.run(sh("true"), image=image)
    [point] = new_mounts()
    jobfs("stop")
    assert new_mounts() == [] and not point.exists()


def test_a_reader_on_the_host_finds_no_layer_and_no_upper(jobfs, new_mounts):
    jobfs.create(image=import_busybox(jobfs))
    [point] = new_mounts()
    assert sorted(os.listdir(jobfs.mount)) == ["jobs", "latest", "spaces"]
    for place in point, jobfs.mount / ".roots":
        assert os.listdir(place) == [] and place.stat().st_mode & 0o077 == 0
        assert not any((place / str(volume)).exists() for volume in range(10))


def test_a_job_cannot_be_given_it(jobfs, new_mounts):
    job = jobfs.create(image=import_busybox(jobfs))
    for path in *new_mounts(), jobfs.mount / ".roots", job.dir / "root":
        jobfs.refuses("jobfs mount", ro=str(path))


@pytest.mark.kernel
def test_a_crash_leaves_no_reader_hanging_and_no_mount(jobfs, new_mounts):
    image = import_busybox(jobfs, file("big", noise(8 * MIB)))
    script = "echo ready; for i in $(seq 10000); do cp /big /copy; done"
    reader = jobfs.start(sh(script), image=image)
    reader.expect("ready")
    jobfs.crash()
    reader.wait(None)
    assert jobfs.run(sh("echo again"), image=image).out == "again\n"
    assert len(new_mounts()) == 1


def test_jobs_outlast_its_unmounting(jobfs, new_mounts):
    image = import_busybox(jobfs)
    daemon = jobfs.pid
    first = jobfs.create(image=image)
    machine.unmount(*new_mounts())
    second = jobfs.create(image=image)
    assert first.exec(sh("cat /etc/os-release")).out == "ID=busybox\n"
    first.finish()
    assert second.exec(sh("cat /etc/os-release")).out == "ID=busybox\n"
    assert jobfs.pid == daemon


def test_images_work_after_the_mount_has_moved(jobfs, tmp, new_mounts):
    image = import_busybox(jobfs)
    jobfs.run(sh("true"), image=image)
    jobfs("mount", tmp / "moved")
    assert new_mounts() == []
    job = jobfs.run(sh("echo moved > /etc/where"), image=image)
    assert (tmp / "moved/jobs" / job.id / "root/etc/where").read_text() == "moved\n"


@pytest.mark.rootless_only
def test_the_store_may_be_mounted_on_the_runtime_directory(jobfs, new_mounts):
    runtime = jobfs.env["XDG_RUNTIME_DIR"] + "/jobfs"
    jobfs.configure(f"mount: {{path: {runtime}}}")
    jobfs.run(sh("true"), image=import_busybox(jobfs))
    assert list(map(str, new_mounts())) == [runtime + ".layers"]


@pytest.mark.kernel
def test_a_layer_is_read_exactly(jobfs):
    content = noise(3 * MIB + 5)
    names = [f"{number:0200}" for number in range(300)]
    image = import_busybox(
        jobfs, file("big", content), hard_link("same", "big"), symlink("long", "x/" * 2047),
        file("closed", mode=0), directory("many"), *(file(f"many/{name}") for name in names))
    script = """
        sha256sum < /big; [ /big -ef /same ]; readlink /long | wc -c; stat -c %a /closed; ls /many
        touch /big; sha256sum < /big"""
    digest = sha256(content)
    assert jobfs.run(sh(script), image=image).out.split() == [
        digest, "-", "4095", "0", *names, digest, "-"]


@pytest.mark.kernel
def test_extended_attributes_are_kept_above_a_layer_that_has_none(jobfs, new_mounts):
    def change():
        os.setxattr("/etc/debian_version", "user.note", b"kept")
        os.system("rm -r /etc/skel; mkdir /etc/skel")

    def check():
        assert os.getxattr("/etc/debian_version", "user.note") == b"kept"
        assert os.listdir("/etc/skel") == []
        with fails_with(errno.EOPNOTSUPP):
            os.getxattr("/etc/issue", "user.note")

    first = jobfs.run(change, image=import_debian(jobfs))
    assert len(new_mounts()) == 1
    jobfs("commit", first.id, "second")
    jobfs.run(check, image="second")
    jobfs.run(check, read_only_root=True, **{"from": first.id})
    points = new_mounts()
    assert len(points) == 2
    jobfs.crash()
    jobfs.run("true")
    assert new_mounts() == [] and not any(point.exists() for point in points)


@pytest.mark.kernel
def test_a_root_is_one_device_in_a_store_that_has_had_many_volumes(jobfs):
    jobfs.run("true")
    jobfs("stop")
    jobfs.sql("create temp table old as select * from volume limit 1; "
              "update old set id = 1 << 26, dead = 1; insert into volume select * from old")
    first = jobfs.run(sh("touch /committed"), image=import_busybox(jobfs))
    jobfs("commit", first.id, "second")
    script = "touch /new; stat -c '%d %i' / /new /committed /etc/hosts /etc/os-release"
    job = jobfs.run(sh(script), image="second")
    devices, inodes = zip(*map(str.split, job.out.splitlines()))
    assert len(set(devices)) == 1 and len(set(inodes)) == 5
    assert (job.dir / "root").stat().st_ino != (first.dir / "root").stat().st_ino


@pytest.mark.kernel
def test_a_root_has_what_programs_expect_of_a_disk(jobfs):
    def program():
        os.chdir("/opt")
        os.setxattr("/etc/debian_version", "user.note", b"kept")
        os.rename("/etc/debian_version", "version")
        assert not os.path.exists("/etc/debian_version")
        assert os.listxattr("version") == ["user.note"]
        with fails_with(errno.EPERM, errno.EOPNOTSUPP):
            os.setxattr("version", "security.capability", b"\1\0\0\2" + bytes(16))

        os.symlink("/etc/../usr", "link")
        assert os.readlink("link") == "/etc/../usr" and os.lstat("link").st_size == 11
        os.mkfifo("fifo")
        space = os.statvfs("/")
        assert space.f_blocks * space.f_frsize == 64 * MIB

    jobfs.run(program, image=import_debian(jobfs), root_bytes="64MiB")


@pytest.mark.kernel
def test_pages_that_are_still_mapped_are_in_a_checkpoint(jobfs):
    def keep_mapped():
        with open("/mapped", "w+b") as target:
            target.truncate(4)
            pages = mmap.mmap(target.fileno(), 4)
        pages[:] = b"kept"
        print("ready")
        input()

    job = jobfs.create(writable_root=True)
    writer = job.start(keep_mapped)
    writer.expect("ready")
    job.exec("true")
    assert jobfs.run("cat /mapped", **{"from": job.id}).out == "kept"
    writer.send()
    writer.wait()


def test_a_file_with_no_name_can_be_given_one_in_a_root(jobfs):
    def link_new_file(name):
        unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY)
        os.write(unnamed, b"whole")
        assert os.fstat(unnamed).st_nlink == 0
        os.link(f"/proc/self/fd/{unnamed}", name, dst_dir_fd=os.open(".", os.O_PATH))

    def program(link_new_file):
        os.chdir("/")
        link_new_file("named")
        for _ in range(32):
            os.mkdir("d" * 250)
            os.chdir("d" * 250)
        with fails_with(errno.ENAMETOOLONG):
            link_new_file("f" * 250)

    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 10):
        pytest.skip("overlayfs has O_TMPFILE from Linux 6.10")
    job = jobfs.run(python(program, link_new_file), writable_root=True)
    assert (job.dir / "root/named").read_text() == "whole"
