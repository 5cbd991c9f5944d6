import pytest
from support.sshd import Fleet
from support.tool_calls import Bench


@pytest.fixture(scope="module")
def shared_fleet(need):
    with Fleet(need("sshd")) as fleet:
        yield fleet


@pytest.fixture
def fleet(need):
    with Fleet(need("sshd")) as fleet:
        yield fleet


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench
