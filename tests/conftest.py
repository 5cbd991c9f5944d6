import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.installation import Installation

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def need():
    """Finds a system program. Without it the test skips, or in CI fails."""

    def find(program):
        path = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
        return path

    return find


@pytest.fixture
def reeve():
    # Not `tmp_path`: the names of Unix sockets are limited to about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="rv") as root, Installation(Path(root).resolve()) as installation:
        yield installation


@pytest.fixture
def embedded(reeve):
    from support.embedding import Embedded

    return Embedded(reeve)
