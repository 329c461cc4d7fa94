"""Random changes in a job's root and in a plain directory give the same tree, through checkpoints,
forks, commits, exports, imports, removals and restarts.

    JOBFS_TEST_SEEDS=1-100 tests/run tests/test_root_model.py

Both sides run the same BusyBox. The changes leave out what overlayfs itself does differently:
it copies a directory of the image in place of renaming it, and a copy-up breaks a hard link.
"""

import os
import random
import shutil

import pytest

from harness import host
from harness.images import directory, import_busybox

SEEDS = [int(end) for end in os.environ.get("JOBFS_TEST_SEEDS", "1-1").split("-")]

CHANGES = 3 * [
    "mkdir -p $a",
    "mkdir -p $a; seq $n > $a/b",
    "[ ! -p $a ] && seq $n > $a",
] + [
    "[ -f $a ] && echo $n >> $a",
    "[ -f $a ] && truncate -s $n $a",
    "[ -f $a ] && [ ! -p $b ] && [ ! -d $b ] && cp $a $b",
    "[ -f $a ] && [ ! -d $b ] && mv $a $b",
    "[ -d $a ] && [ ! -e $b ] && [ -d ${b%/*} ] && case $b/ in $a/*) ;; *) mv $a $b; esac",
    "rm -f $a", "rm -rf $a", "rmdir $a",
    "rm -rf $a; mkdir $a",
    "rm -rf $a; echo $n > $a",
    "chmod $mode $a",
    "mkfifo $a",
    "ln -sfn /nowhere/$n $a",
]
DESCRIBE = """
    find . ! -type d | sort | xargs -r stat -c '%N %A %s'
    find . -type d | sort | xargs -r stat -c '%n %A'
    find . -type f | sort | xargs -r md5sum
"""


def draw_script(rng):
    def path():
        return "./" + "/".join(rng.choices("abc", k=rng.randint(1, 3)))

    return "\n".join(
        f"a={path()} b={path()} n={rng.choice([0, 3, 40, 30000])} "
        f"mode={rng.choice([700, 750, 777, 1777])}; {rng.choice(CHANGES)}"
        for _ in range(rng.choice([1, 8, 25])))


class Model:
    """A running job, and for each of its checkpoints a plain directory that should match it."""

    def __init__(self, jobfs, tmp, rng):
        self.jobfs, self.tmp, self.rng = jobfs, tmp, rng
        self.applets, self.disk = tmp / "applets", tmp / "disk"
        self.applets.mkdir()
        host(["/bin/busybox", "--install", "-s", self.applets])
        self.disk.mkdir()
        self.disk.chmod(0o755)
        self.images = [import_busybox(jobfs, directory("model"))]
        self.job, self.earlier_jobs, self.names = None, [], 0
        self.start(image=self.images[0])

    def start(self, **options):
        job = self.jobfs.create(**options)
        if self.job:
            self.jobfs("cancel", self.job.id, status=None)
            self.earlier_jobs.append(self.job.id)
        self.job, self.copies = job, []
        self.run("true")

    def run(self, changes):
        """Makes the changes on both sides, and compares what they print and leave."""
        script = f"umask 022\nexec 2>/dev/null\n{changes}\n{DESCRIBE}"
        ours = self.job.exec(["sh", "-c", f"cd /model\n{script}"]).out
        theirs = host([self.applets / "sh", "-c", f"cd {self.disk}\n{script}"],
                      env={"PATH": str(self.applets)}).out
        print(f"# in {self.job.id}\n{changes}")  # pytest shows this only if the test fails
        assert ours == theirs
        self.copies.append(self.tmp / f"{self.job.id}@{len(self.copies) + 1}")
        host(["cp", "--archive", self.disk, self.copies[-1]])
        return ours

    def go_back(self):
        """Returns a checkpoint, mostly the newest, to which it has put the directory back."""
        copy = self.rng.choice(2 * self.copies[-1:] + self.copies)
        shutil.rmtree(self.disk)
        host(["cp", "--archive", copy, self.disk])
        return copy.name

    def new_image(self):
        self.names += 1
        self.images.append(f"image{self.names}")
        return self.images[-1]

    def fork(self):
        self.start(**{"from": self.go_back()})

    def commit(self):
        self.jobfs("commit", self.go_back(), self.new_image())
        self.start(image=self.images[-1])

    def export_and_import(self):
        self.jobfs("commit", self.go_back(), self.new_image())
        self.jobfs("image", "export", self.images[-1], archive := self.tmp / f"{self.names}.tar")
        self.jobfs("image", "import", archive, self.new_image())
        self.start(image=self.images[-1])

    def remove_the_rest_and_restart(self):
        """The job's image loses its name too, so only the job keeps it."""
        self.job.finish()
        for job_id in self.earlier_jobs:
            self.jobfs("rm", job_id)
        for image in self.images:
            self.jobfs("image", "rm", image)
        self.earlier_jobs, self.images = [], []
        self.jobfs("gc")
        self.jobfs("stop")
        self.start(**{"from": self.job.id})


@pytest.mark.parametrize("seed", range(SEEDS[0], SEEDS[-1] + 1))
def test_a_root_matches_a_plain_directory(jobfs, tmp, seed):
    rng = random.Random(seed)
    model = Model(jobfs, tmp, rng)
    # With more commits in a row than an image has layers, some are merged.
    moves = 12 * [model.commit] + 9 * [model.fork] + 2 * [model.remove_the_rest_and_restart]
    rng.shuffle(moves)
    moves.insert(rng.choice([1, len(moves)]), model.export_and_import)
    trees = set()
    for move in moves:
        trees.update(model.run(draw_script(rng)) for _ in range(rng.randint(1, 3)))
        print("#", move.__name__)
        move()
    assert len(trees) > len(moves) / 2, "the run did little but fail"
    jobfs("verify")
