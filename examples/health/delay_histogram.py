"""One 200 ms stall in a second, as true lateness and as Node samples it.

Node's histogram counts the stall once, so its p99 misses it, and it never reads under the
resolution. The mean hides the stall in both.
"""

import time

import pyloop


def main() -> None:
    pyloop.set_timeout(time.sleep, 300, 0.2)
    pyloop.set_timeout(lambda: None, 1000)


with (
    pyloop.monitor_event_loop_delay() as lateness,
    pyloop.monitor_event_loop_delay(node_style=True) as intervals,
):
    pyloop.run_script(main)

print(f"{'ms':<6}{'lateness':>10}{'node_style':>12}")
for name, ms in lateness.summary().items():
    print(f"{name:<6}{ms:10.2f}{intervals.summary()[name]:12.2f}")
print("verdict:", lateness.verdict())
