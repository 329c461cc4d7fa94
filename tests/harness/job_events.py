"""What holds of every finished job's events, however it ended."""

import re

STATUS_OF = {
    "finished": "success", "cancelled": "interrupted", "stopped": "interrupted",
    "daemon_lost": "interrupted", "refused": "failure", "timeout": "failure",
    "idle_timeout": "failure", "out_of_memory": "failure", "store_error": "failure",
}
# A letter for each event: a status's or a cleanup's tells which.
LETTERS = {
    "job.status": {"submitted": "s", "running": "r"}, "sandbox.cleanup": {"started": "c"},
    "sandbox.attestation": {"succeeded": "a", "failed": "x"},
}
OTHERWISE = {"job.status": "F", "sandbox.cleanup": "d", "command.started": "(",
             "command.finished": ")"}


def data_of(events, kind):
    return [event["data"] for event in events if event["type"] == kind]


def outline(events):
    return "".join(LETTERS.get(event["type"], {}).get(event["data"].get("status"))
                   or OTHERWISE.get(event["type"], "") for event in events)


def check_events(job):
    """Returns the job's end_reason."""
    record, events = job.record, job.events
    reason = record["end_reason"]
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["type"] == "job.status"
    assert events[-1]["data"] == {key: record[key] for key in ("status", "error", "end_reason")}
    by_exit_code = "failure" if record["exit_code"] else "success"
    assert record["status"] == STATUS_OF.get(reason, by_exit_code)
    assert len(data_of(events, "job.cancellation_requested")) == (reason == "cancelled")

    assert re.fullmatch(r"s(x?|ar[()]*cd)F", outline(events))
    assert all(data["reason_codes"] == [] for data in data_of(events, "sandbox.cleanup"))
    started, finished = ([data["number"] for data in data_of(events, "command." + what)]
                         for what in ("started", "finished"))
    assert started == sorted(finished) == sorted(set(started))
    assert len(started) == record["usage"]["commands"]
    return reason
