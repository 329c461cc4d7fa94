"""docs/examples/notepad: five workers and their summary, through a space and through GitHub."""

import pytest

from harness import STAGE, snapshot
from harness.mocks.github import GitHub
from harness.job_events import data_of

RUN = STAGE / "docs/examples/notepad/run.py"
NOTES = [f"notes/agent-{number}.md" for number in range(1, 6)]
TOKEN = "dummy-token-7f3a9c1e5b"


def summary_of(run_id, note):
    return f"# Run {run_id}\n" + "".join(f"\n## agent-{number}\n\n{note(number)}\n"
                                         for number in range(1, 6))


def test_five_workers_share_a_space_at_once(jobfs):
    worker = """
        touch /tmp/$AGENT /spaces/notepad/here-$AGENT
        until [ $(ls -d /spaces/notepad/here-* | wc -l) = 5 ]; do sleep 0.01; done
        echo "$RUN_ID alone with $(ls /tmp)"
    """
    out = jobfs.host([RUN, "r1", "sh", "-c", worker]).out
    run = jobfs.mount / "spaces/notepad/runs/r1"
    assert sorted(snapshot(run)) == ["notes", *NOTES, "summary.md"]
    assert out == (run / "summary.md").read_text() == summary_of("r1", "r1 alone with {}".format)
    assert len(jobfs.job_ids) == 6


def test_the_log_tail_of_a_failed_worker_is_shown(jobfs):
    worker = r"[ $AGENT != 3 ] || { seq 100 >&2; printf 'no \033[2Jluck\n' >&2; exit 7; }"
    failed = jobfs.host([RUN, "r1", "sh", "-c", worker], status=1)
    lines = failed.err.splitlines()
    assert lines[0].startswith("agent-3 failed")
    assert lines[1:] == [f"    {line}" for line in
                         [*range(83, 101), "no ?[2Jluck", "sh failed with status 7"]]
    assert sorted(snapshot(jobfs.mount / "spaces/notepad/runs/r1")) == [
        "notes", *NOTES[:2], *NOTES[3:]]


@pytest.mark.parametrize("words", [["*"], [".."], ["a/b"], ["--github", "a/*", "r1"]])
def test_no_name_widens_the_policy(jobfs, words):
    assert " takes " in jobfs.host([RUN, *words], status=2).err


@pytest.fixture
def github(jobfs, network):
    mock = GitHub("acme/notes", TOKEN, overlapping=5)
    mock.server = network.serve("api.github.test", mock)
    jobfs.env.update(GITHUB_API_URL=mock.server.url, GITHUB_TOKEN=TOKEN)
    return mock


def test_five_workers_commit_to_github_through_their_conflicts(jobfs, github):
    github.files["runs/r1/notes/agent-2.md"] = b"from an earlier try\n"
    worker = ["sh", "-c", "echo $AGENT holds $GITHUB_TOKEN"]
    out = jobfs.host([RUN, "--github", "acme/notes", "r1", *worker]).out
    assert sorted(github.files) == [f"runs/r1/{path}" for path in [*NOTES, "summary.md"]]
    assert out == github.files["runs/r1/summary.md"].decode()
    assert out == summary_of("r1", "{} holds openshell:resolve:env:GITHUB_TOKEN".format)
    assert sorted(github.put_statuses) == [200] + [201] * 5 + [409] * 4


def test_a_worker_reaches_only_the_path_of_its_run(jobfs, github):
    worker = """
        [ $AGENT = 1 ] || exit 1
        for request in "PUT runs/r2/a.md" "PUT runs/r10/a.md" "GET README.md" \
            "DELETE runs/r1/summary.md" "PUT runs/r1/../r2/a.md" "PUT runs/r1/..%2Fr2/a.md"; do
            set -- $request
            curl -s --path-as-is -o /dev/null -w '%{http_code} ' -X $1 "$NOTEPAD_URL/$2" \
                -H "Authorization: Bearer $GITHUB_TOKEN"
        done
        exit 1
    """
    jobfs.host([RUN, "--github", "acme/notes", "r1", "sh", "-c", worker], status=1)
    first = jobfs.job(jobfs.job_ids[0])
    assert jobfs("logs", first.id, "--stdout").out.split() == ["403"] * 6
    assert github.server.seen == []
    assert "DELETE" in [denial["method"] for denial in data_of(first.events, "network.denied")]


def test_what_github_refuses_is_in_the_log_tail(jobfs, github):
    jobfs.env["GITHUB_TOKEN"] = "an-expired-token"
    failed = jobfs.host([RUN, "--github", "acme/notes", "r1", "true"], status=1)
    assert failed.err.count("Bad credentials") == 5
