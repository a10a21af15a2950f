"""The four bands of health."""

import enum

# Where each verdict's band of delay begins.
ACCEPTABLE_MS, BAD_MS, CRITICAL_MS = 10, 50, 200


class Verdict(enum.StrEnum):
    """What the 99th percentile of the delay says of a loop."""

    HEALTHY = "healthy"
    ACCEPTABLE = "acceptable"
    BAD = "bad"
    CRITICAL = "critical"


MEANINGS = {
    Verdict.HEALTHY: f"p99 is under {ACCEPTABLE_MS} ms",
    Verdict.ACCEPTABLE: (
        f"p99 is {ACCEPTABLE_MS} to {BAD_MS} ms; something holds the loop at times"
    ),
    Verdict.BAD: f"p99 is {BAD_MS} to {CRITICAL_MS} ms; users notice",
    Verdict.CRITICAL: f"p99 is over {CRITICAL_MS} ms; at times nothing is served",
}


def judge(p99_ms: float) -> Verdict:
    if p99_ms < ACCEPTABLE_MS:
        return Verdict.HEALTHY
    if p99_ms <= BAD_MS:
        return Verdict.ACCEPTABLE
    return Verdict.BAD if p99_ms <= CRITICAL_MS else Verdict.CRITICAL
