"""The daemon reads, merges and copies layers as the kernel's overlayfs shows them."""

import os
import random

import pytest

from harness import MIB, noise, read
from harness.images import directory, file, hard_link, import_busybox, sh, symlink

SEEDS = [int(end) for end in os.environ.get("JOBFS_TEST_SEEDS", "1").split("-")]

# One line for each path: name|type|mode|owner|time|target or hash. A whiteout that overlayfs lists
# but can't find makes it fail.
LIST = r"""
find . -mindepth 1 > /tmp/paths
stat -c '%n|%F|%a|%u:%g|%y|%N' $(cat /tmp/paths)
find . -type f -exec md5sum {} +
"""
START = [
    directory("t"), directory("t/a"), directory("t/a/a"), directory("t/b", 0o2775),
    file("t/a/a/a", "deep"), file("t/a/b", "linked"), hard_link("t/b/a", "t/a/b"),
    symlink("t/a/c", "../b"), file("t/keep", "kept"),
]


def parse(listing):
    tree = {}
    for line in listing.splitlines():
        if "|" in line:
            path, kind, mode, owner, time, target = line[2:].split("|")
            tree[path] = dict(kind=kind, mode=mode, owner=owner, time=time, target=target)
        else:
            digest, path = line.split("  ./")
            tree[path]["hash"] = digest
    return tree


def random_changes(chance, count):
    """Few names, so that files, links and directories keep replacing each other."""
    def path():
        return "/".join(chance.choice("abc") for _ in range(chance.randint(1, 3)))

    forms = [
        "echo {n} > {p}", "echo {n} >> {p}", "mkdir -p {p}", "mkdir -p {p} && echo {n} > {p}/c",
        "rm -rf {p}", "rm -rf {p} && mkdir {p}", "rm -rf {p} && ln -s nowhere{n} {p}",
        "mv {p} {q}", "ln {p} {q}", "chmod 750 {p}", "chmod 4755 {p}", "chown -h 7:8 {p}",
        "touch -c {p}",
    ]
    return "\n".join(
        "(" + chance.choice(forms).format(p=path(), q=path(), n=chance.randrange(99))
        + ") 2>/dev/null || true" for _ in range(count))


def differences(before, after):
    def files(tree):
        return {"/t/" + path: {**entry, "time": None} for path, entry in tree.items()
                if entry["kind"] != "directory"}

    before, after = files(before), files(after)
    return {"added": sorted(after.keys() - before.keys()),
            "changed": sorted(p for p in after if p in before and before[p] != after[p]),
            "removed": sorted(before.keys() - after.keys())}


@pytest.mark.parametrize("seed", range(SEEDS[0], SEEDS[-1] + 1))
def test_a_chain_of_commits_shows_what_each_job_left(jobfs, seed):
    chance = random.Random(seed)
    image, left, counts = import_busybox(jobfs, *START), None, []
    for _ in range(24):
        changes = random_changes(chance, chance.choice([3, 25]))
        job = jobfs.run(sh(f"cd /t; {LIST} echo =; {changes}; {LIST}"), image=image)
        found, changed = map(parse, job.out.split("=\n"))
        assert left in (None, found)
        left = changed
        listed = jobfs("diff", "--root", "--json", job.id).json
        assert {kind: sorted(path for path in paths if not path.endswith("/"))
                for kind, paths in listed.items()} == differences(found, left)
        counts.append(jobfs("commit", "--json", job.id, image).json["layers"])
        jobfs("rm", job.id)
    assert max(counts) == 8

    jobfs("image", "export", image, "flat.tar")
    jobfs("image", "import", "flat.tar", "flat")
    assert parse(jobfs.run(sh(f"cd /t; {LIST}"), image="flat").out) == left
    jobfs("gc")
    assert parse(jobfs.run(sh(f"cd /t; {LIST}"), image=image).out) == left


@pytest.mark.kernel
def test_a_merge_keeps_hard_links_and_hides_what_was_removed(jobfs):
    image = import_busybox(jobfs, *START)
    for script in ["echo one > one; ln one a/two; mkdir new; touch new/gone; mkfifo pipe",
                   "rm new/gone a/b; rm -r a/a; mkdir a/a", *["true"] * 8]:
        jobfs("commit", jobfs.run(sh("cd /t; " + script), image=image).id, image)
    check = "cd /t; test one -ef a/two; test -p pipe; find a new | sort"
    assert jobfs.run(sh(check), image=image).out.split() == ["a", "a/a", "a/c", "a/two", "new"]


def test_a_copy_up_that_changes_nothing_is_no_change(jobfs):
    image = import_busybox(jobfs, *START)
    jobfs("image", "share", image)
    script = sh("cd /t; touch keep; printf deep > a/a/a; printf LINKED > a/b")
    for tenant in "default", "other":  # Another tenant's copy has a blob of its own.
        job = jobfs.run(script, image=image, tenant=tenant)
        assert jobfs("diff", "--root", "--json", job.id).json == {
            "added": [], "changed": ["/t/a/b"], "removed": []}


PROJECT = [
    directory("srv"), directory("srv/project", 0o750), directory("srv/project/locked", 0o555),
    file("srv/project/locked/data", noise(2 * MIB + 1), 0o444, uid=5),
    file("srv/project/tool", "tool", 0o4755, xattrs={"user.note": "kept"}),
    hard_link("srv/project/same", "srv/project/tool"), file("srv/project/empty"),
    symlink("srv/project/link", "locked/data"),
]


@pytest.mark.parametrize("tenant", ["default", "other"])
def test_the_artifacts_start_as_a_copy_that_the_user_can_edit(jobfs, tenant):
    image = import_busybox(jobfs, *PROJECT, User="app")
    jobfs("image", "share", image)
    job = jobfs.create(image=image, artifacts_dir="/srv/project", tenant=tenant)
    assert read(job.files / "link") == noise(2 * MIB + 1)
    assert os.getxattr(job.files / "same", "user.note") == b"kept"
    shown = job.exec(sh("test tool -ef same; stat -c '%U %a %Y' tool locked locked/data")).out
    assert shown == "app 755 1700000000\napp 755 1700000000\napp 644 1700000000\n"
    job.exec(sh("echo more >> locked/data; touch locked/new"))
    assert sorted(job.finish().artifacts) == ["empty", "locked/data", "locked/new", "same", "tool"]
    # No blob belongs to one tenant and is named by another's file.
    assert jobfs.sql("select count(*) from inode i join volume v on v.id = i.volume"
                     " join list l on l.id = i.blob where l.tenant != v.tenant") == ["0"]


def test_a_directory_that_cannot_be_copied_gets_one_line(jobfs):
    options = dict(image=import_busybox(jobfs, *PROJECT, symlink("loop", "loop")))
    jobfs.refuses("/srv/project", "max_bytes", artifacts_dir="/srv/project", max_bytes="1M",
                  **options)
    jobfs.refuses("max_file_bytes", artifacts_dir="/srv/project", max_file_bytes="1M", **options)
    jobfs.refuses("max_files", artifacts_dir="/srv/project", max_files=3, **options)
    jobfs.refuses("is a file", artifacts_dir="/srv/project/tool", **options)
    jobfs.refuses("/loop", "symbolic links", artifacts_dir="/loop", **options)


@pytest.mark.parametrize("path", ["/srv/project", "/new/place"])
def test_a_commit_has_the_artifacts_in_place_of_the_images_directory(jobfs, path):
    job = jobfs.run(sh("rm -rf locked/* same; echo key > key; chmod 600 key; ln key twin; ls -R"),
                    image=import_busybox(jobfs, *PROJECT, User="app"), artifacts_dir=path)
    jobfs("commit", job.id, "saved")
    jobfs("rm", job.id)
    jobfs("gc")
    script = f"cd {path}; ls -R; test key -ef twin; touch new; stat -c '%U %a' key; cat key"
    assert jobfs.run(sh(script), image="saved").out == job.out + "app 600\nkey\n"


def test_users_are_read_through_links_that_stay_in_the_image(jobfs):
    image = import_busybox(
        jobfs, directory("srv"), file("srv/users", "inside:x:77:77::/:/bin/sh\n"),
        symlink("srv/here", "/../../srv/."), symlink("etc/passwd", "../../../srv/here/users"))
    assert jobfs.run(sh("id -u"), image=image, user="inside").out == "77\n"
