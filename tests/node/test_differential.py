"""The same programs give the same order on Node and on pyloop. `make test-node` runs more."""

import shutil

import pytest

from .compare import NODE, agree, describe, installed_oracle, run_on_both
from .programs import NEVER, Oracle, Program, generate

COUNT, BATCH = 400, 80
needs_node = pytest.mark.skipif(shutil.which(NODE) is None, reason="Node is not installed")


def body(label, *steps):
    return {"label": label, "steps": list(steps)}


def overdue(slot, delay, label, *steps):
    return ["timeout", slot, delay, body(label, *steps)], ["outlast", delay]


def unreferenced_immediate(label):
    return ["immediate", label, body(label)], ["unref", label]


# What generated programs leave out or seldom reach: the steps of main, and the log.
CASES = {
    "unreferenced work alone never runs": (
        [*overdue(0, 1, "a1"), ["unref", 0], *unreferenced_immediate("a2")],
        "a0",
    ),
    "an iteration follows the first timers pass": (
        [*overdue(0, 1, "a1", *unreferenced_immediate("a2"))],
        "a0 a1 a2",
    ),
    "none follows a later pass": (
        [["immediate", 0, body("a1", *overdue(1, 1, "a2", *unreferenced_immediate("a3")))]],
        "a0 a1 a2",
    ),
    "a list runs all its due timers": (
        [*overdue(0, 1, "a1"), *overdue(1, 2, "a2"), *overdue(2, 1, "a3")],
        "a0 a1 a3 a2",
    ),
    "clearing an unreferenced timer leaves its list": (
        [
            *overdue(0, 1, "a1"),
            ["unref", 0],
            ["clear", 0],
            *overdue(1, 2, "a2"),
            *overdue(2, 1, "a3"),
        ],
        "a0 a3 a2",
    ),
    "refresh does not revive a cleared timer": (
        [["timeout", 0, NEVER, body("a1")], ["clear", 0, False], ["refresh", 0, "once"]],
        "a0",
    ),
}


@needs_node
def test_generated_programs():
    oracle = installed_oracle()
    programs = [generate(seed, oracle) for seed in range(COUNT)]
    results = list(run_on_both([programs[at : at + BATCH] for at in range(0, COUNT, BATCH)], 10))
    assert [describe(*result) for result in results if not agree(*result)] == []
    assert sum(not program.races for program in programs) >= 0.8 * COUNT
    assert sum(len(node) for _, node, _ in results) > 20 * COUNT


@needs_node
def test_chosen_programs():
    if not installed_oracle().unref:
        pytest.skip("this Node's libuv tests liveness before the timers phase")
    batches = [[Program(name, body("a0", *steps))] for name, (steps, _) in CASES.items()]
    logs = {program.name: (node, ours) for program, node, ours in run_on_both(batches, 4)}
    assert logs == {name: (log.split(), log.split()) for name, (_, log) in CASES.items()}


def test_a_seed_fixes_the_program_and_its_races():
    assert all(generate(seed, Oracle()) == generate(seed, Oracle()) for seed in range(20))


def test_only_declared_races_are_excused():
    racing, whole = Program("", {}, races=["ab"]), Program("", {})
    log = ["a0", "a1", "b0", "c0"]
    assert agree(racing, log, ["a0", "b0", "a1", "c0"])
    assert not agree(whole, log, ["a0", "b0", "a1", "c0"])
    assert not agree(racing, log, ["a1", "a0", "b0", "c0"])
    assert not agree(racing, log, ["a0", "a1", "c0", "b0"])
    assert not agree(racing, log, ["a0", "a1", "c0"])
