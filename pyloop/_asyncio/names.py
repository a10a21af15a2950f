"""What to call asyncio's private callbacks."""

# Every program runs these, and nobody recognizes them.
PLAIN_NAMES = {
    "_set_result_unless_cancelled": "end of sleep",
    "_run_until_complete_cb": "end of run",
}
