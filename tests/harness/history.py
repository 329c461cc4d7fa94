"""What a directory may hold after a crash, given the calls that were made and those that returned.

A step is a list such as ["write", NAME, OFFSET, SIZE, SEED], as writers.perform() takes them. Each
is begun before it is sent, since it may take effect unanswered, and is ended once it has succeeded.
"""

import dataclasses
import os

from .files import noise, read, sha256

PAGE = 4096


def overwritten(content, offset, data):
    return content[:offset].ljust(offset, b"\0") + data + content[offset + len(data):]


@dataclasses.dataclass
class State:
    content: bytes
    closed: bool = False
    write: tuple = None  # (content before, offset, data) of the write that led here

    def passed_through(self, content):
        """The kernel may split a write at any page, and the file really has what lies between."""
        if not self.write:
            return False
        before, offset, data = self.write
        size = -offset % PAGE or PAGE
        if content[offset:offset + size] != data[:size]:
            return False
        while size < len(data) and content.startswith(data[size:size + PAGE], offset + size):
            size += PAGE
        return content == overwritten(before, offset, data[:size])


class File:
    def __init__(self):
        self.states = [State(b"")]
        self.accepted = 0  # the newest state that a call has returned with
        self.durable = 0  # the oldest that a crash may go back to

    @property
    def content(self):
        return self.states[-1].content

    def make_durable(self):
        self.states[:self.accepted] = [None] * self.accepted  # only to save memory
        self.durable = self.accepted

    def mismatch(self, content, status, oldest):
        oldest = max(oldest, self.durable)
        states = self.states[oldest:]
        same = [state for state in states if state.content == content]
        if not same and not any(state.passed_through(content) for state in states[1:]):
            sizes = [len(state.content) for state in states]
            return f"is old or a mix: it has {len(content)} bytes, and may have one of {sizes}"
        if status not in (None, "incomplete") and not any(state.closed for state in same):
            return f"is {status}, but was never closed with these {len(content)} bytes"
        return None


class History:
    def __init__(self):
        # Each set of names since the last durable one, as {name: (file, its oldest state)}.
        self.listings = [{}]
        self.accepted = 0

    @property
    def files(self):
        return {name: file for name, (file, _) in self.listings[-1].items()}

    def begin(self, step):
        getattr(self, "_" + step[0])(*step[1:])

    def end(self, step):
        self.accepted = len(self.listings) - 1
        if step[0] in ("write", "truncate"):
            file = self.files[step[1]]
            file.accepted = len(file.states) - 1
        if step[0] == "fsync":
            self.files[step[1]].make_durable()
            self._make_names_durable()

    def make_durable(self):
        """All that was accepted is promised now."""
        self._make_names_durable()
        for file, _ in self.listings[0].values():
            file.make_durable()

    def _make_names_durable(self):
        del self.listings[:self.accepted]
        self.accepted = 0

    def _open(self, name):
        if name not in self.files:
            self.listings.append({**self.listings[-1], name: (File(), 0)})

    def _write(self, name, offset, size, seed):
        file = self.files[name]
        write = (file.content, offset, noise(size, seed))
        file.states.append(State(overwritten(*write), write=write))

    def _truncate(self, name, size):
        file = self.files[name]
        file.states.append(State(file.content[:size].ljust(size, b"\0")))

    def _fsync(self, name):
        pass

    def _close(self, name):
        file = self.files[name]
        file.states[file.accepted].closed = file.states[-1].closed = True

    def _rename(self, name, over):
        listing = dict(self.listings[-1])
        file, oldest = listing.pop(name)
        listing[over] = (file, file.accepted if over in listing else oldest)
        self.listings.append(listing)

    def _unlink(self, name):
        self.listings.append({key: it for key, it in self.listings[-1].items() if key != name})

    def check(self, directory, records=None):
        """`records` are a job's artifacts by path. A space has none."""
        found = {}
        for entry in os.scandir(directory) if os.path.exists(directory) else []:
            found[entry.name] = read(entry)
            assert entry.stat().st_size == len(found[entry.name]), entry.path
        if records is not None:
            assert {path: (it["size_bytes"], it["sha256"]) for path, it in records.items()} == {
                name: (len(content), sha256(content)) for name, content in found.items()}
        statuses = {path: record["status"] for path, record in (records or {}).items()}
        mismatches = [_mismatches(listing, found, statuses)
                      for listing in self.listings if listing.keys() == found.keys()]
        assert mismatches, f"{directory} is old or a mix: it has the names {sorted(found)}"
        assert not all(mismatches), f"in {directory}, {'; '.join(min(mismatches, key=len))}"


def _mismatches(listing, found, statuses):
    each = {name: file.mismatch(found[name], statuses.get(name), oldest)
            for name, (file, oldest) in listing.items()}
    return [f"{name} {mismatch}" for name, mismatch in each.items() if mismatch]
