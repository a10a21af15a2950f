"""Short runs of `make soak` and `make test-scale`."""

import pytest

from faults import scale, soak
from faults.gauges import CAN_MEASURE
from faults.harness import in_new_process

pytestmark = pytest.mark.skipif(not CAN_MEASURE, reason="memory cannot be measured here")


def test_a_short_soak():
    assert "Flat, with every byte checked" in in_new_process(soak.soak, 2, 200, 0.02, 5)


def test_queues_and_timers_give_their_memory_back():
    assert in_new_process(scale.check, 300_000, 100_000, False).count("KiB kept") == 9
