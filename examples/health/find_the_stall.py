"""Two seconds of traffic with one 400 ms report in it. Exits with 1 if p99 is above 50 ms."""

import sys

from occupancy import season_takings

import pyloop

REQUEST_EVERY_MS = 20
RUN_MS = 2000
P99_LIMIT_MS = 50

served = []


def main() -> None:
    traffic = pyloop.set_interval(served.append, REQUEST_EVERY_MS, "request")
    pyloop.set_timeout(season_takings, 500)
    pyloop.set_timeout(traffic.cancel, RUN_MS)


stalls = []
with pyloop.monitor_event_loop_delay(5) as delay, pyloop.watch(on_stall=stalls.append):
    pyloop.run_script(main)

print(f"Served {len(served)} of {RUN_MS // REQUEST_EVERY_MS} requests")
print(delay.report())
if (p99_ms := delay.percentile(99) / 1e6) > P99_LIMIT_MS:
    print(f"p99 is {p99_ms:.0f} ms, above the limit of {P99_LIMIT_MS} ms.", file=sys.stderr)
    print(*stalls, sep="\n", file=sys.stderr)
    sys.exit(1)
