"""Imports, commits and removes images for a test, which so knows what each name was promised."""

from .files import KIB, noise, sha256
from .images import busybox, file, layout_of, sh

# What a job does to its root: it replaces a file of the image, deletes one, and adds one.
STAMP = "cat /stamp > /next; echo $0 >> /next; mv /next /stamp; rm -f /by-*; : > /by-$0"
SHOW = "sha256sum < /stamp; echo /by-*"


class ImageWriter:
    """Each call returns whether it was acknowledged. One that wasn't may have happened or not."""

    def __init__(self, jobfs):
        self.jobfs = jobfs
        self.allowed = {}  # by an image's name, what it may hold: (stamp, maker), or None for gone
        self.returned = {}  # by a job's id, what its first checkpoint must hold
        self.first = noise(40 * KIB), "import"
        self.archive = layout_of(
            busybox(), [file("stamp", self.first[0]), file("by-import")],
            compression=None).write_archive(jobfs.tmp / "stamped.tar")

    def _works(self, *arguments):
        return self.jobfs(*arguments, status=None).status == 0

    def _change(self, name, content, *arguments):
        self.allowed.setdefault(name, {None}).add(content)
        if not self._works(*arguments):
            return False
        self.allowed[name] = {content}
        return True

    def add(self, name):
        return self._change(name, self.first, "image", "import", self.archive, name)

    def remove(self, name):
        return self._change(name, None, "image", "rm", name)

    def commit(self, job_id, base, name):
        """Runs a job on the image `base`, and commits it as `name`, which may be the same."""
        [(stamp, _)] = self.allowed[base]
        content = stamp + job_id.encode() + b"\n", job_id
        if not (self._works("create", "--id", job_id, "--image", base)
                and self._works("exec", job_id, "--", *sh(STAMP), job_id)):
            return False
        self.returned[job_id] = content
        return (self._change(name, content, "commit", job_id, name)
                and self._works("finish", job_id))

    def remove_job(self, job_id):
        del self.returned[job_id]
        return self._works("rm", job_id)

    def _identify(self, contents, **start):
        reader = self.jobfs.run(sh(SHOW), **start)
        self.jobfs("rm", reader.id)
        shown = {f"{sha256(it[0])}  -\n/by-{it[1]}\n": it for it in contents if it}
        assert reader.out in shown, f"{start} is old or a mix: {reader.out}"
        return shown[reader.out]

    def check(self):
        """Afterwards no job runs, and each name is known to hold one thing."""
        for job_id in self.jobfs.job_ids:  # a create that a kill met may have begun anew
            self.jobfs("cancel", job_id, status=None)
        names = {image["name"] for image in self.jobfs("image", "ls", "--json").json["images"]}
        assert names <= set(self.allowed)
        for name, contents in self.allowed.items():
            assert name in names or None in contents, f"{name} is lost"
            self.allowed[name] = {self._identify(contents, image=name) if name in names else None}
        for job_id, content in self.returned.items():
            self._identify([content], **{"from": f"{job_id}@1"})
        self.jobfs("verify")

    def check_that_nothing_else_is_left(self):
        for job_id in self.jobfs.job_ids:
            self.jobfs("rm", job_id)
        for name in [name for name, contents in self.allowed.items() if contents != {None}]:
            assert self.remove(name)
        self.jobfs("gc")
        assert self.jobfs.sql("select count(*) from volume union select count(*) from chunk "
                              "union select count(*) from image") == ["0"]
