"""`runs_only`, held against real bash. For a soak, set SHELL_LINES=20000."""

import os
import random
import shutil
import subprocess

import pytest

from langgraph_approval import runs_only

ALLOWED = ["git status", "ls"]
BASH = shutil.which("bash")

MATCHES = [
    "ls", "  ls -la  src ", "git status --short", "ls && git status", "ls | ls; ls || ls", "ls\ngit status\n", "ls;",
    "ls 'a b' \"c;d\" e\\ f", "ls *.py ~/x", "ls '$(evil)'", "ls 2>&1 | ls", "ls >/dev/null 2>&1", "ls 2> /dev/null",
    "ls # ; evil", "'git' \"status\"", "ls \\\n  -l", "ls --color=auto résumé.txt", "ls -1 20", 'ls "a\\"b" "\\$x"',
    "ls &&\n  ls", "ls HEAD~1 a^b",
]  # fmt: skip
REFUSED = [
    "", " ", "# ls", "evil", "lsof", "git", "git statusx", "git push", "git -c a=b status", "'git status'", "./ls",
    "ls; evil", "ls && evil", "ls | evil", "ls\nevil", "ls & evil", "ls &", "ls\revil", "ls\0", "ls \ud800",
    "ls $(evil)", "ls `evil`", 'ls "$(evil)"', 'ls "`evil`"', "ls <(evil)", "ls $x", "ls ${x:=y}", "ls $((1))",
    "ls $'a'", "ls > out", "ls >> out", "ls < in", "ls >& out", "ls >/dev/null/../x", "ls >/dev/nullx", "ls <<< a",
    "ls <<E\n$(evil)\nE", "A=1 ls", "A=1; ls", "PATH=. ls", "(ls)", "{ ls; }", "ls() { evil; }", "if ls; then ls; fi",
    "ls 'a", "ls &&", "ls\\\nof", "git status\\\nx", "git stat?s", "git {status,push}", "l[s]", "ls a#b; evil",
    "ls \\ #; evil", "ls\n\\\nevil", "git\nstatus", "git\xa0status", "! ls", "ls " + "a" * 200_000,
    "ls {\U0010f000", "ls {1..\U000e0000", "ls <<a " * 1400,
]  # fmt: skip


def test_plain_lines_match():
    assert [line for line in MATCHES if not runs_only(line, ALLOWED)] == []


def test_what_it_cannot_vouch_for_does_not_match():
    assert [line for line in REFUSED if runs_only(line, ALLOWED)] == []


def test_one_allowed_command_is_not_read_as_its_letters():
    assert runs_only("ls", "ls") and not runs_only("l", "ls")


def test_an_empty_entry_is_an_error_because_every_command_begins_with_it():
    with pytest.raises(ValueError, match="allow everything"):
        runs_only("evil", ["ls", " "])


def test_long_chains_do_not_exhaust_the_stack():
    assert runs_only(" && ".join(["ls"] * 1500), ALLOWED)


WORDS = ["-l", "a", "'b c'", '"d;e"', "*", "f\\ g", "evil", "'$(evil)'", '"\\$(evil)"', "é", "2>&1", ">/dev/null ", "1"]
NOISE = [
    *" \t\n\r;&|()<>{}[]'\"`$\\#!=*?~-,:%^@+\xa0\u2028\x85\ufeff",
    "\\\n", " \\\n", "\\\n ", "\\ ", "\\\t", " #", "\n\\",
    "''", '""',
    "evil", " evil", ";evil", "\nevil", "$(evil)", "`evil`", "<(evil)", "${x:-$(evil)}", "$'\\n'", "x=1 ",
    " >out", "2>&1", "<<E\n", "\nE\n", "&&", "||", "|&", ";;",
    " == ", " =~ ", "git ", "status", "ls", "time ", "\\'", '\\"',
]  # fmt: skip


def command_line(rng):
    """A harmless line, with a few bits of shell syntax dropped in anywhere."""
    line = ""
    for number in range(rng.randint(1, 3)):
        line += rng.choice([";", " && ", " || ", "|", "\n"]) if number else ""
        line += " ".join([rng.choice(ALLOWED), *rng.choices(WORDS, k=rng.randint(0, 3))])
    for _ in range(rng.randint(1, 4)):
        at = rng.choice([len(line), rng.randint(0, len(line))])
        line = line[:at] + "".join(rng.choices(NOISE, k=rng.randint(1, 2))) + line[at:]
    # Whatever goes wrong, no line may name anything outside its folder.
    return line if "/" not in line.replace(">/dev/null ", "") else command_line(rng)


@pytest.fixture
def bash(tmp_path):
    """Runs a line where only recording stand-ins exist. Returns what started, and any file that was made."""
    if not BASH:
        pytest.skip("bash is not installed")
    programs, work, log = tmp_path / "bin", tmp_path / "work", tmp_path / "log"
    programs.mkdir(), work.mkdir()
    (work / "evil").touch()
    for name in ("git", "ls", "evil"):
        (programs / name).write_text(f'#!/bin/sh\nprintf "%s\\0" "{name} $1" >> "{log}"\nexit $(($# % 2))\n')
        (programs / name).chmod(0o755)
    unknown = f'command_not_found_handle() {{ printf "%s\\0" "unknown $1" >> "{log}"; }}\n'

    def run(line):
        log.write_text("")
        options = {"cwd": work, "env": {"PATH": str(programs), "HOME": str(work)}, "stdin": subprocess.DEVNULL}
        subprocess.run([BASH, "--norc", "-c", unknown + line], capture_output=True, timeout=20, **options)
        made = [path for path in work.iterdir() if path.name != "evil"]
        for path in made:
            path.unlink()
        return log.read_bytes().decode(errors="replace").split("\0")[:-1] + [f"file {path.name}" for path in made]

    return run


def test_the_stand_ins_see_what_starts(bash):
    assert bash("ls $(evil x) > out; nope; git push") == ["evil x", "ls ", "unknown nope", "git push", "file out"]


def test_nothing_unlisted_starts_under_real_bash(bash):
    rng, wanted, ran, started = random.Random(5), int(os.environ.get("SHELL_LINES", 200)), 0, 0
    while ran < wanted:
        if runs_only(line := command_line(rng), ALLOWED):
            seen = bash(line)
            assert all(each == "git status" or each.startswith("ls ") for each in seen), (line, seen)
            ran, started = ran + 1, started + len(seen)
    assert started > wanted
