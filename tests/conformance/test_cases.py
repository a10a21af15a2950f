"""Every conformance case on pyloop. `make conformance LOOP=asyncio` checks the cases themselves."""

import pytest
from conformance import run_cases

CASES = run_cases.discover()


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    status, detail = run_cases.run_case("pyloop", CASES[name], name)
    if status == "skip":
        pytest.skip(detail)
    assert status == "pass", detail
