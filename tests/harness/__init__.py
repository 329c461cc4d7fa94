"""What the tests are written with. Run them with tests/run.

    def test_a_file_is_kept(jobfs):
        job = jobfs.run("echo hello > a.txt", max_bytes="1M")
        assert (job.files / "a.txt").read_text() == "hello\\n"

    def test_scratch_lasts(jobfs):
        job = jobfs.create()
        job.exec("echo hello > /tmp/a")
        assert job.exec("cat /tmp/a").out == "hello\\n"
        assert job.finish().events[-1]["data"]["status"] == "success"

A command is a shell script, a list of arguments, or a Python function (see source.py). Whatever
runs one checks its exit status, which is 0 unless `status=` says otherwise. Each test starts in
an empty directory, `tmp`, and conftest.py fails it if it hangs or leaves anything behind.
images.py has container images for jobs to run on.
"""

import pytest

pytest.register_assert_rewrite("harness.command", "harness.product", "harness.job_events")

from .command import Process, host, wait_until  # noqa: E402
from .files import KIB, MIB, fails_with, fill, noise, read, sha256, snapshot, write  # noqa: E402
from .product import SANITIZED, STAGE  # noqa: E402
from .source import python  # noqa: E402

__all__ = [
    "KIB", "MIB", "Process", "SANITIZED", "STAGE", "fails_with", "fill", "host", "noise", "python",
    "read", "sha256", "snapshot", "wait_until", "write",
]
