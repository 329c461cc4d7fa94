"""A job's links in a space that also holds links of the host's, which may lead anywhere.

The races take the kernel's steps one at a time, with the job's change between two of them."""

import errno
import os

import pytest

from harness import fails_with, host, read, write


@pytest.fixture
def space(jobfs, tmp):
    space = jobfs.mount / "spaces/s"
    os.makedirs(space / "top/sub")
    (space / "top/sub/hosts").symlink_to(write(tmp / "outside/secret", "secret").parent)
    return space


@pytest.mark.parametrize("target, swapped", [
    ("d/hosts/secret", "top/sub"), ("d/sub/hosts/secret", "/spaces/s/top"),
    ("/spaces/s/d/top/sub/hosts/secret", "."),
])
def test_a_directory_swapped_for_a_link_does_not_lead_to_the_hosts(jobfs, space, target, swapped):
    job = jobfs.create(space="s")
    job.exec(f"cd /spaces/s; mkdir d; ln -s {target} link")
    shown = os.readlink(space / "link")
    job.exec(f"cd /spaces/s; rmdir d; ln -s {swapped} d")
    with fails_with(errno.ENOENT):
        read(space / shown)
    assert read(space / "top/sub/hosts/secret") == b"secret"


def test_a_link_to_a_directory_works_if_the_hosts_links_stay_in_it(jobfs, space):
    write(space / "modules/tool/main", "kept")
    os.mkdir(space / "modules/bin")
    (space / "modules/bin/tool").symlink_to("../tool/main")
    jobfs.run("cd /spaces/s; ln -s modules link; ln -s /etc modules/own", space="s")
    assert read(space / "link/bin/tool") == b"kept"


@pytest.mark.parametrize("change", [
    "ln -s / plain/new", "mv top/sub/hosts plain", "ln -P top/sub/hosts plain", "mv top plain"])
def test_a_link_to_a_directory_dangles_once_the_host_adds_a_way_out(jobfs, space, change):
    jobfs.run("cd /spaces/s; mkdir plain; ln -s plain link", space="s")
    assert (space / "link").is_dir()
    host(change, cwd=space)
    assert not (space / "link").exists()


def test_a_link_that_moves_after_it_was_found_does_not_lead_to_the_hosts(jobfs, space):
    job = jobfs.create(space="s")
    job.exec("cd /spaces/s; ln -s hosts/secret top/sub/link")
    link = os.open(space / "top/sub/link", os.O_PATH | os.O_NOFOLLOW)
    try:
        job.exec("cd /spaces/s; mv top/sub/link .")
        with fails_with(errno.ENOENT):
            read(space / "top/sub" / os.readlink("", dir_fd=link))
    finally:
        os.close(link)


@pytest.mark.parametrize("by_job", [False, True])
@pytest.mark.parametrize("change", [
    "rm top/sub/hosts", "touch new; mv -T new top/sub/hosts", "mv top/sub/hosts .", "mv top/sub ."])
def test_a_link_to_a_directory_works_once_the_way_out_is_gone(jobfs, space, change, by_job):
    jobfs.run("cd /spaces/s; ln -s top link", space="s")
    assert not (space / "link").exists()
    if by_job:
        jobfs.run(f"cd /spaces/s; {change}", space="s")
    else:
        host(change, cwd=space)
    assert (space / "link").is_dir()


@pytest.mark.parametrize("change", ["ln -P top/sub/hosts again", "mv top/sub top/moved"])
def test_a_link_to_a_directory_works_once_the_way_out_is_the_jobs(jobfs, space, change):
    jobfs.run("cd /spaces/s; ln -s top link", space="s")
    assert not (space / "link").exists()
    jobfs.run(f"cd /spaces/s; {change}", space="s")
    assert (space / "link").is_dir()
    assert not list((space / "link").glob("*/hosts/secret"))
