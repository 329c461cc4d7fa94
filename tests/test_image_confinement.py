"""Confinement tests once more, as the root of an image.

Each needs a copy of Debian's image, so these are just the ones that an image could change: what a
job sees of the host, and its init. A policy's paths are the image's, so tests of those don't apply.
"""

import functools

import pytest

from harness.images import import_debian
from harness.product import Jobfs
from test_host_sockets import (  # noqa: F401
    serve, test_a_socket_that_appears_later, test_another_jobs_files)
from test_limits import test_a_job_cannot_pose_as_its_init  # noqa: F401
from test_sandbox import (  # noqa: F401
    denial, test_a_server_on_the_hosts_loopback_is_out_of_reach, test_every_namespace_is_its_own,
    test_host_files_are_out_of_reach, test_host_processes_are_out_of_reach,
    test_no_descriptor_is_inherited, test_the_job_cannot_end_its_init,
    test_the_store_and_other_jobs_are_out_of_reach)


@pytest.fixture
def job_user(jobfs, monkeypatch):
    """Takes the place of conftest.py's."""
    image = import_debian(jobfs)
    for name in ("start", "create"):
        monkeypatch.setattr(Jobfs, name, functools.partialmethod(getattr(Jobfs, name), image=image))
