"""What overlayfs is given: the mount of images' layers, and a job's root on the store's mount."""

import errno
import os

import pytest

from harness import MIB, fails_with, machine, noise, sha256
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


def test_a_file_with_no_name_is_still_refused_in_the_artifacts(jobfs):
    def program():
        with fails_with(errno.EOPNOTSUPP):
            os.open("/artifacts", os.O_TMPFILE | os.O_WRONLY)

    assert jobfs.run(program, writable_root=True).artifacts == {}
