"""The owners that jobs are shown, in their roots, their artifacts and spaces."""

import os

import pytest

from harness.images import file, import_busybox, sh

OWNED = [file("app", uid=1234, gid=50), file("daemon", uid=1, gid=1, mode=0o6755)]


def owners(job, *paths, **options):
    return job.exec(["stat", "-c", "%u:%g", *paths], **options).out.split()


@pytest.mark.root_only
@pytest.mark.kernel
def test_jobs_of_different_users_see_the_same_owners_at_once(jobfs):
    image = import_busybox(jobfs, *OWNED)
    jobs = [jobfs.create(image=image, user=user) for user in ("root", "app", "1:50")]
    for job in jobs * 2:
        assert owners(job, "/etc", "/app", "/daemon") == ["0:0", "1234:50", "1:1"]


@pytest.mark.root_only
def test_a_root_keeps_its_owners_for_a_job_of_another_user(jobfs):
    first = jobfs.create(image=import_busybox(jobfs, *OWNED), user="app")
    first.exec(sh("touch /home/app/own /app"))
    first.exec(sh("touch /roots /given; chown 7:8 /given"), user="root")
    jobfs("commit", first.id, "second")
    for user in "root", "app", "7:8":
        assert owners(jobfs.create(image="second", user=user),
                      "/home/app/own", "/app", "/roots", "/given") == [
                          "1234:1234", "1234:50", "0:0", "7:8"]


@pytest.mark.rootless_only
def test_with_one_id_every_user_may_change_every_file(jobfs):
    job = jobfs.create(image=import_busybox(jobfs, *OWNED))
    assert owners(job, "/etc", "/app", "/daemon") == ["0:0"] * 3
    job.exec(sh("echo more >> /app; rm /daemon"))


@pytest.mark.root_only
@pytest.mark.kernel
def test_set_id_bits_are_kept_until_linux_would_clear_them(jobfs):
    names = ["copied", "given", "written"]
    image = import_busybox(jobfs, *(file(name, uid=1, gid=1, mode=0o6777) for name in names))
    job = jobfs.create(image=image)
    job.exec(sh("touch /copied; chown 2 /given"))
    job.exec(sh("echo more >> /written"), user="app")
    assert job.exec(sh("cd /; stat -c %a " + " ".join(names))).out.split() == ["6777", "777", "777"]


@pytest.mark.root_only
def test_artifacts_keep_the_ids_of_a_sandbox(jobfs):
    job = jobfs.create(image=import_busybox(jobfs))
    job.exec(sh("touch own given; chown 5:6 given"))
    assert owners(job, "own", "given") == ["0:0", "5:6"]
    given = (job.files / "given").stat()
    assert given.st_uid > 65535 and given.st_gid == given.st_uid + 1


@pytest.mark.root_only
@pytest.mark.kernel
def test_any_job_can_edit_what_another_left_in_a_space(jobfs):
    image = import_busybox(jobfs)
    app = jobfs.create(image=image, user="app", space="s")
    root = jobfs.create(image=image, space="s")
    plain = jobfs.create(space="s")
    app.exec(sh("umask 077; mkdir /spaces/s/d; touch /spaces/s/d/f"), user="root")
    root.exec(sh("touch /spaces/s/d/g; chown 5:5 /spaces/s/d/g; chmod 600 /spaces/s/d/g"))

    for job in app, root, plain, app:
        job.exec(sh("cd /spaces/s/d; echo more >> f; echo more >> g; chmod 600 f g; touch h; rm h"))
    paths = "/spaces/s/d/f", "/spaces/s/d/g"
    assert owners(root, *paths) == owners(app, *paths, user="root") == ["0:0", "5:5"]
    assert owners(app, *paths) == ["1234:1234"] * 2
    assert os.stat(jobfs.mount / "spaces/s/d/g").st_uid > 65535
