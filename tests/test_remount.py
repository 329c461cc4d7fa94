"""Mounting a stale grant again changes nothing else in what a job sees."""

import os

from harness import host, write
from test_host_sockets import hold


def scratch_at(path):
    return write("p.yaml", f"version: 1\nfilesystem_policy: {{read_write: [{path}]}}\n")


def test_a_store_stays_hidden_when_a_link_leads_to_its_new_place(jobfs, tmp):
    write("project/file", "old")
    inner = jobfs.other(store=tmp / "project/store")
    job = inner.create(input="project")
    hold(job, "exec 3</inputs/project/file")
    host("mv project moved; ln -s moved project")
    try:
        os.rename(write("moved/next", "new\n"), "moved/file")
        show = "cd /inputs/project; cat file; ls -A store"
        result = job.exec(show)
        assert (result.out, result.err) == ("new\n", "")
        assert inner.create(input="moved:project").exec(show).out == "new\n"
    finally:
        host("rm project; mv moved project")


def test_a_link_in_scratch_does_not_move_a_grant(jobfs, tmp):
    write("place/data/granted")
    job = jobfs.create(ro="place/data", policy=scratch_at(tmp))
    job.exec(f"cd {tmp} && mv place old && mkdir place && ln -s /tmp place/data")
    hold(job, "exec 3>/tmp/own")
    assert job.exec("ls /tmp").out == "own\n"


def test_scratch_in_a_grant_outlasts_the_hosts_directory(jobfs, tmp):
    write("project/file", "old")
    os.mkdir("project/build")
    policy = scratch_at(tmp / "project/build")
    job = jobfs.create(ro="project", policy=policy, workdir=tmp / "project")
    hold(job, "exec 3<file; echo kept > build/own")
    host("rmdir project/build; echo new > project/next; mv project/next project/file")
    result = job.exec("cat build/own")
    assert result.out == "kept\n" and "which holds the job's scratch" in result.err
    os.mkdir("project/build")
    assert job.exec("cat file build/own").out == "new\nkept\n"
