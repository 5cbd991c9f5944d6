import pytest
from support.verdicts import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
