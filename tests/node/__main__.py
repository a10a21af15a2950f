"""Compare many generated programs on Node and on pyloop. $NODE names the Node to use."""

import argparse
import sys

from .compare import agree, describe, installed_oracle, node_versions, run_on_both
from .programs import generate

parser = argparse.ArgumentParser(prog="python -m tests.node", description=__doc__)
parser.add_argument("--count", type=int, default=10_000)
parser.add_argument("--first-seed", type=int, default=0)
parser.add_argument("--batch", type=int, default=250, help="programs that share a process")
parser.add_argument("--jobs", type=int, default=16, help="processes at a time")
options = parser.parse_args()

oracle = installed_oracle()
programs = [generate(options.first_seed + at, oracle) for at in range(options.count)]
batches = [programs[at : at + options.batch] for at in range(0, len(programs), options.batch)]
mismatches = lines = 0
for program, node, ours in run_on_both(batches, options.jobs):
    lines += len(node)
    if not agree(program, node, ours):
        mismatches += 1
        print(describe(program, node, ours), flush=True)
whole = sum(not program.races for program in programs)
print(
    f"Node {node_versions()['node']}: {len(programs)} programs, {whole} compared whole, "
    f"{lines} callbacks, {mismatches} mismatches"
)
sys.exit(mismatches > 0)
