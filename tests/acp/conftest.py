import pytest
from support.editors import Editor


@pytest.fixture
def editor(reeve):
    with Editor(reeve) as started:
        yield started
