"""`jobs/ID/root/`: what a job changed in its root, as a reader on the host sees it."""

import errno
import functools
import os
import stat
from pathlib import Path

import pytest

from harness import fails_with, host, read, sha256, snapshot, write
from harness.images import directory, file, import_busybox, sh


@pytest.fixture(params=["running", "finished"])
def after(request, jobfs):
    """Runs a script in a job on an image, and gives the view of its root."""
    def run(script):
        image = import_busybox(jobfs, directory("opt"), directory("opt/old"), file("opt/old/a"))
        job = jobfs.create(image=image)
        job.exec(sh(script))
        if request.param == "finished":
            job.finish()
        return job.dir / "root"
    return run


def test_only_a_job_with_a_root_has_the_view(jobfs):
    plain = jobfs.run("true")
    assert "root" not in os.listdir(plain.dir) and not (plain.dir / "root").exists()
    rooted = jobfs.run(sh("true"), image=import_busybox(jobfs))
    assert "root" in os.listdir(rooted.dir)
    assert os.listdir(rooted.dir / "root") == []


@pytest.mark.kernel
def test_it_shows_changes_and_nothing_of_overlayfs(after):
    view = after("""
        echo new > /opt/new; echo more >> /etc/os-release; rm /usr/bin/vi
        rm -r /opt/old; mkdir /opt/old; mkfifo /opt/fifo""")
    assert snapshot(view) == {
        "etc": "directory", "etc/os-release": sha256(b"ID=busybox\nmore\n"),
        "opt": "directory", "opt/new": sha256(b"new\n"), "opt/old": "directory",
        "usr": "directory", "usr/bin": "directory",
    }
    for name in "usr/bin/vi", "opt/fifo":
        assert not os.path.lexists(view / name)
    assert [name for path in (view, *view.rglob("*")) for name in os.listxattr(path)] == []
    with fails_with(errno.ENODATA):
        os.getxattr(view / "opt/old", "user.overlay.opaque")


def test_it_is_readable_and_has_no_set_id_bits(after):
    view = after("""
        mkdir /opt/d; echo secret > /opt/d/f; chown 5:5 /opt/d/f
        chmod 6700 /opt/d/f; chmod 2000 /opt/d""")
    assert read(view / "opt/d/f") == b"secret\n"
    assert stat.S_IMODE((view / "opt/d/f").stat().st_mode) == 0o744
    assert stat.S_IMODE((view / "opt/d").stat().st_mode) == 0o555


def test_it_is_read_only(after):
    view = after("echo kept > /opt/f")
    for change in (lambda: write(view / "opt/f"), lambda: write(view / "opt/g"),
                   lambda: os.unlink(view / "opt/f"), lambda: os.chmod(view / "opt/f", 0),
                   lambda: os.rename(view / "opt", view / "moved"),
                   lambda: os.setxattr(view / "opt", "user.overlay.opaque", b"y")):
        with fails_with(errno.EROFS):
            change()
    assert read(view / "opt/f") == b"kept\n"


def test_no_link_leads_out(after):
    outside = Path(write("outside", "the host's")).resolve()
    view = after(f"""
        mkdir -p /opt/a/b; cd /opt/a/b; echo inside > /opt/f
        ln -s /opt/f absolute; ln -s ../../f relative; ln -s ../../../../../../opt/f past-the-top
        ln -s relative plain; ln -s / top
        ln -s {outside} host; ln -s ../../../../job.json up; ln -s ../../../../work work
        ln -s /etc/passwd image; ln -s ../../../../../../../../../..{outside} far""")
    links = view / "opt/a/b"
    for name in "absolute", "relative", "past-the-top", "plain", "top/opt/f":
        assert read(links / name) == b"inside\n"
    for name in "host", "up", "work", "image", "far":
        assert (links / name).is_symlink() and not (links / name).exists()
    for link in links.iterdir():
        assert link.lstat().st_size == len(os.readlink(link))


@pytest.mark.kernel
def test_no_link_leads_out_of_a_directory_that_has_moved_under_its_reader(jobfs):
    def read_links(directory):
        opener = functools.partial(os.open, dir_fd=directory)
        for name in "out", "sub/out", "twice":
            with fails_with(errno.ENOENT):
                open(name, opener=opener)
        with open("in", opener=opener) as inside:
            assert inside.read() == "inside\n"

    job = jobfs.create(image=import_busybox(jobfs))
    job.exec(sh("""
        mkdir -p /d/sub; cd /d; echo inside > /f; ln -s ../../f in
        ln -s ../../job.json out; ln -s ../../../job.json sub/out
        ln -s ../../job.json twice; ln twice sub/twice"""))
    entered = os.open(job.dir / "root/d", os.O_RDONLY)
    try:
        job.exec(sh("mkdir /deeper; mv /d /deeper"))
        read_links(entered)
        job.finish()
        read_links(entered)
        assert os.readlink(job.dir / "root/deeper/d/in") == "../../f"
        read_links(entered)
    finally:
        os.close(entered)


def test_a_copy_of_a_finished_root_has_links_that_work(jobfs):
    script = "mkdir -p /opt/a; echo inside > /opt/f; ln -s /opt/f /opt/a/link"
    job = jobfs.run(sh(script), image=import_busybox(jobfs))
    host(["cp", "-a", job.dir / "root", "copy"])
    jobfs("rm", job.id)
    assert read("copy/opt/a/link") == b"inside\n"


@pytest.mark.kernel
def test_it_follows_a_running_job(jobfs):
    job = jobfs.create(image=import_busybox(jobfs))
    path = job.dir / "root/etc/new"
    assert not path.exists()
    job.exec(sh("echo one > /etc/new; ln -s new /etc/link"))
    with open(path, "rb", buffering=0) as reader:
        assert reader.read() == b"one\n"
        job.exec(sh("echo two > /etc/new; ln -sf other /etc/link"))
        assert os.pread(reader.fileno(), 10, 0) == b"two\n"
    assert os.readlink(path.with_name("link")) == "other"
    job.exec(sh("rm /etc/new"))
    assert not path.exists()
