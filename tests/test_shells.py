"""Completion in real shells, and man pages that leave nothing out."""

import os
import pty
import re
import shlex

import pytest

from harness import STAGE, Process, write
from released import survey

# Each makes Ctrl-T print the line as it stands, between two marks.
SET_UP = {
    "bash": f"""
        . /usr/share/bash-completion/bash_completion; . {STAGE}/packaging/completion.bash
        bind -x '"\\C-t": printf "<%s%s>" "<$READLINE_LINE" ">"; READLINE_LINE='""",
    "zsh": f"""
        mkdir zsh; cp {STAGE}/packaging/completion.zsh zsh/_jobfs; fpath+=$PWD/zsh
        autoload compinit; compinit -uD; unsetopt auto_menu auto_list
        show() {{ printf "<%s%s>" "<$BUFFER" ">"; BUFFER= }}; zle -N show; bindkey -e '^T' show""",
}


class Shell:
    def __init__(self, jobfs, name):
        self.terminal, inner = pty.openpty()
        argv = ["bash", "--norc", "-i"] if name == "bash" else ["zsh", "-fi"]
        self.process = Process(["setsid", "--ctty", "--wait", *argv], stdin=inner, stdout=inner,
                               stderr=inner, env={**jobfs.env, "TERM": "dumb"})
        os.close(inner)
        write("set-up", SET_UP[name])
        os.write(self.terminal, b". ./set-up; PS1=REA''DY\n")
        self.read_until("READY")

    def read_until(self, pattern):
        text = ""
        while not (found := re.search(pattern, text)):
            text += os.read(self.terminal, 4096).decode()
        return found

    def complete(self, line):
        os.write(self.terminal, f"{line}\t\x14".encode())
        return self.read_until("<<(.*)>>").group(1).rstrip()

    def close(self):
        os.close(self.terminal)
        self.process.wait(status=None)


@pytest.fixture(params=SET_UP)
def shell(request, jobfs):
    shell = Shell(jobfs, request.param)
    yield shell
    shell.close()


def test_tab_completes_each_kind_of_word(jobfs, shell, tmp):
    jobfs.run("true", id="nightly")
    jobfs.other(store=tmp / "second").run("true", id="nimble")
    write("my data/prices.csv")
    write("myth.txt")
    for typed, added in [
        ("jobfs doc", "tor"), ("jobfs --vers", "ion"), ("jobfs policy su", "ggest"),
        ("jobfs run --max-file-", "bytes"), ("jobfs key create --ex", "pires"),
        ("jobfs show ni", "ghtly"), ("jobfs rm latest ni", "ghtly"), ("jobfs open la", "test"),
        ("jobfs diff nightly@0 ni", "ghtly"), ("jobfs run --from=ni", "ghtly"),
        ("jobfs --store second show ni", "mble"), ("jobfs show --store=second ni", "mble"),
        ("jobfs ls --status inter", "rupted"), ("jobfs run --policy=myt", "h.txt"),
        ("jobfs run --env A=b:c --input myt", "h.txt"), ("jobfs backup my", "\\ data/"),
        ("jobfs run -- sha512s", "um"), ("jobfs exec nightly -q sha512s", "um"),
        ("jobfs run cat myt", "h.txt"), ("jobfs run cat --max-file-", ""),
        ("jobfs cat nightly myt", ""), ("jobfs show nightly ni", ""), ("jobfs run --id ni", ""),
        ("jobfs run --policy pack", "ages"), ("jobfs policy check off", "line"),
        ("jobfs --store 'second' show ni", "mble"),
    ]:
        assert shell.complete(typed) == typed + added


def test_tab_starts_nothing_and_runs_nothing(jobfs, shell):
    assert shell.complete("jobfs show la") == "jobfs show latest"
    shell.complete(f"jobfs --store {shlex.quote('$(touch ran)')} show la")
    assert not jobfs.store.exists() and not os.path.exists("ran")


def page(name):
    return (STAGE / f"docs/man/{name}.scd").read_text()


def test_the_man_page_and_the_manual_have_every_command_and_flag(jobfs):
    lines = [re.match(r"jobfs (.*?) (-\S+)", line).groups() for line in survey.list_commands(jobfs)]
    flags = {flag for _, flag in lines if flag.startswith("--")}
    names = {command for command, _ in lines} | flags
    assert {"key revoke", "--idle-timeout"} <= names
    assert [name for name in names if f"*{name}*" not in page("jobfs.1")] == []
    manual = "".join(path.read_text() for path in STAGE.glob("docs/*.md"))
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize("name, list_keys", [
    ("jobfs-config.5", survey.list_settings), ("jobfs-policy.5", survey.list_policy_keys)])
def test_a_formats_man_page_has_every_key(jobfs, name, list_keys):
    keys = [line.split()[1] for line in list_keys(jobfs)]
    assert "limits.memory" in keys
    assert [key for key in keys if not re.search(rf"\*{key}[.*]", page(name))] == []
