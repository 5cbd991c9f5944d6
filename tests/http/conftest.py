import tempfile
from pathlib import Path

import pytest
from support.installation import Installation
from support.serving import Server


@pytest.fixture(scope="module")
def site():
    with tempfile.TemporaryDirectory(prefix="rv") as root, Installation(Path(root).resolve()) as installation:
        yield installation


@pytest.fixture(scope="module")
def server(site):
    """One for a whole module. Whatever its clients did, it has to stop cleanly and to have logged nothing."""
    running = Server(site, "--allow-host", "Reeve.Example.com", "--allow-origin", "https://ops.example.com:443/")
    yield running
    assert running.stop() == ""
