# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Folding a sweep's failures, the file of known failures, and the reports."""

import json
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from qprnic_lab import LabError, cli
from qprnic_lab.commands.sweep import replay_command
from qprnic_lab.pytest_sweep import settings_of
from qprnic_lab.stacks import Frame, Thread
from qprnic_lab.sweep import evidence, formats, known, progress
from qprnic_lab.sweep.plan import Case
from qprnic_lab.sweep.results import Failure, Report, Result, fold

CRASH = Failure(
    "crash", "app", "app got SIGSEGV", "#0 set_up", ("set_up", "main"), ("set_up", "main")
)
HANG = Failure("hang", "app", "app waits for ever", "#0 await", ("await",), ("await", "main"))
CASES = [Case("guest1", f"fatal nth={nth}", "card") for nth in range(1, 9)]
REPORT = Report(
    seed=7,
    results=[
        Result(CASES[0], "failed", "", (CRASH,), hits=1, output="<&>\x1b[2J\0\udcff\ufffe"),
        Result(CASES[1], "failed", "", (CRASH,), hits=1),
        Result(CASES[2], "known", "a hang", (replace(HANG, is_known=True),), hits=1),
        Result(CASES[3], "passed", "recovered", hits=1),
        Result(CASES[4], "not-reached", "this run had fewer such events"),
        Result(CASES[5], "not-run"),
    ],
)


def replay(case):
    return f"again {case}"


def test_cases_with_the_same_stack_are_folded():
    unread = replace(CRASH, signature=())
    failures = [CRASH, HANG, CRASH, replace(CRASH, program="other"), unread, unread]
    bugs = fold(
        Result(case, "failed", "", (each,)) for case, each in zip(CASES, failures, strict=False)
    )
    assert [[CASES.index(r.case) for r in bug.results] for bug in bugs] == [
        [0, 2],
        [1],
        [3],
        [4],
        [5],
    ]


def test_a_polling_thread_has_one_place_wherever_in_its_loop_it_is():
    main = Frame("main", "app", 0x99, "app.c:40")
    asleep = [Frame("usleep", "libc.so.6", 1), Frame("await", "app", 0x20, "app.c:12"), main]
    polling = [
        Frame("poll_cq", "libqprnic.so", 2),
        Frame("ibv_poll_cq", "app", 0x10, "/usr/include/infiniband/verbs.h:2911"),
        Frame("await", "app", 0x10, "app.c:11"),
        main,
    ]
    first = evidence.waiting_place(Thread(1, "app", "S", frames=tuple(asleep)))
    for state in "RS":
        assert first == evidence.waiting_place(Thread(1, "app", state, frames=tuple(polling)))
    assert [frame.function for frame in first] == ["await", "main"]


def test_a_spin_is_placed_in_the_loop_that_all_looks_share():
    def look(inner, line):
        frames = [(inner, 1), ("loop", line), ("main", 9)]
        return [Frame(name, "app", number, f"app.c:{number}") for name, number in frames]

    shared = evidence.shared_place([look("log", 5), look("count", 6), look("log", 5)])
    assert shared == [Frame("loop", "app", 0), look("log", 5)[-1]]
    assert evidence.shared_place([look("log", 5)]) == look("log", 5)


def test_a_kernel_warning_is_the_same_at_another_time_on_another_cpu():
    def warning(number, function):
        return evidence.of_problem(
            f"the kernel of guest {number} logged a warning:\n"
            f"[ {number}.25] WARNING: CPU: {number} PID: {number}0 at a.c:7 {function}+0x1a/0x90\n"
            f"[ {number}.26]  ? stale{number}+0x2/0x10\n"
        )

    assert (
        warning(1, "drain").identity == warning(2, "drain").identity != warning(1, "fill").identity
    )
    assert (warning(1, "drain").kind, warning(1, "drain").places) == ("warning", ("drain",))
    finding = evidence.of_problem("the strict card found buffer-changed, missing-fence:\nfacts")
    assert (finding.kind, finding.places) == ("finding", ("buffer-changed", "missing-fence"))


@pytest.mark.parametrize(
    ("line", "is_known"),
    [
        ("crash app", True),
        ("CRASH  app\tset_up  # why", True),
        ("crash * set_*", True),
        ("crash app fatal nth=1", True),
        ("crash app 'guest1 fatal *'", True),
        ("crash app fatal nth=2", False),
        ("crash app set", False),
        ("crash ap", False),
        ("hang app", False),
    ],
)
def test_a_known_failure_names_a_kind_a_program_and_a_place(line, is_known):
    assert known.mark(CRASH, CASES[0], known.parse(line.encode(), "f")).is_known == is_known


def test_the_suggested_line_covers_its_failure():
    odd = replace(CRASH, program="a 'b' #c", places=("std::vector<int>::operator[](int)",))
    for failure in (CRASH, odd, replace(CRASH, places=())):
        line = str(known.entry_for(failure, CASES[0]))
        assert known.mark(failure, CASES[0], known.parse(line.encode(), "f")).is_known
    long = known.parse(b"crash valkey-benchmark", "f")
    assert known.mark(replace(CRASH, program="valkey-benchmar"), CASES[0], long).is_known


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_file_is_read_however_it_was_saved(encoding, end):
    text = end.join(["crash app set_up ", "", "# a comment", "Hang\u00a0app", ""])
    assert known.parse(text.encode(encoding), "f") == (
        known.Known("crash", "app", "set_up"),
        known.Known("hang", "app"),
    )


def test_a_bad_line_is_refused_with_its_number():
    for line, cause in (
        ("segv app", "there is no failure"),
        ("crash", "name a program"),
        ("crash 'a", "a quotation"),
    ):
        with pytest.raises(LabError, match=f"^f:2: {cause}"):
            known.parse(f"hang app\n{line}".encode(), "f")


def test_the_text_shows_each_bug_once_and_each_case_without_a_verdict():
    text = formats.text(REPORT, replay, [known.Known("hang", "app"), known.Known("leak", "app")])
    assert text.count("app got SIGSEGV") == 1 and "\x1b" not in text
    for line in (
        "  fault: guest1 fatal nth=1",
        "  the same in 1 other case:",
        "  as a known failure: crash app set_up",
        "  replay: again guest1 fatal nth=1",
        "known hang: app waits for ever (1 case)",
        "known, but not seen: leak app",
        "not reached: guest1 fatal nth=5: this run had fewer such events",
    ):
        assert line in text.splitlines()
    summary = "6 cases: 1 passed, 2 failed in 1 way, 1 known, 1 not reached, 1 not run"
    assert formats.summary(REPORT) == summary


def test_a_sweep_passes_with_no_new_failure_and_at_least_one_verdict():
    verdicts = [Report(1, 0, REPORT.results[start:]).has_passed for start in range(7)]
    assert verdicts == [False, False, True, True, False, False, False]


def test_the_json_has_every_case_and_every_bug():
    report = json.loads(formats.as_json(REPORT, replay).encode("ascii"))
    assert (report["passed"], report["seed"], report["counts"]["failed"]) == (False, 7, 2)
    assert [case["outcome"] for case in report["cases"]] == [r.outcome for r in REPORT.results]
    assert [(bug["kind"], bug["known"], len(bug["cases"])) for bug in report["failures"]] == [
        ("crash", False, 2),
        ("hang", True, 1),
    ]


def test_junit_counts_only_a_pass_as_a_pass_whatever_the_program_printed():
    (suite,) = ElementTree.fromstring(formats.as_junit(REPORT, replay).encode("ascii"))
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["6", "2", "3"]
    tags = [[child.tag for child in case] for case in suite]
    assert tags == [["failure"], ["failure"], ["skipped"], [], ["skipped"], ["skipped"]]
    assert "<&>" in suite[0][0].text and "replay: again guest1 fatal nth=1" in suite[0][0].text


def test_a_replay_keeps_the_lab_and_the_command_and_drops_the_choice_of_cases():
    command = "-- sh -c 'a --seed 1; b' --json"
    typed = f"sweep --seed 3 --guests 2 --json=a --kind link --patience 2 {command}"
    assert replay_command("lab", shlex.split(typed), CASES[0]) == (
        f"lab sweep --case 'guest1 fatal nth=1' --guests 2 --patience 2 {command}"
    )


def test_the_bar_shows_the_cases_the_failures_and_the_time_left():
    assert progress.bar(10, 40, 2, 125) == "[#####...............] 10/40, 2 failed, 2:05 left"


def test_bad_options_are_refused_before_anything_boots(tmp_path, capsys):
    (tmp_path / "known").write_text("crash app\n")
    for options, cause in {
        f"--known {tmp_path}/none": "cannot read the known failures",
        f"--json {tmp_path}/none/report": "cannot write",
        f"--known {tmp_path}/known --junit {tmp_path}/./known": "a file of its own",
        "--kind link --case 'guest1 fatal'": "not both",
        "--driver rxe": "a sweep needs the qprnic card",
    }.items():
        assert cli._run(["sweep", *shlex.split(options), "--", "true"]) == 2
        assert cause in capsys.readouterr().err
    assert (tmp_path / "known").read_text() == "crash app\n"


def test_the_marker_takes_what_the_command_line_takes(tmp_path):
    (tmp_path / "known").write_text("crash app\n")
    given = {"budget": "2min", "patience": 3, "kinds": ["Link", "card"], "known": "known"}
    settings = settings_of(given, tmp_path)
    assert (settings.budget, settings.patience, settings.kinds) == (120, 3, ("link", "card"))
    assert settings.known == (known.Known("crash", "app"),)
    with pytest.raises(LabError, match="has no kind; it takes budget"):
        settings_of({"kind": "link"}, tmp_path)
