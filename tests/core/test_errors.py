import os

import pytest

from reeve.core.errors import explained


def test_a_removed_working_folder_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.delenv("REEVE_DEBUG", raising=False)
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    with pytest.raises(FileNotFoundError) as caught:
        os.getcwd()
    assert "current folder" in explained(caught.value).message
