import pytest

from tests.formats.released import format_1, with_rule_tables


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    """Each test runs in a folder with small `captures`, `files` and a `bundle` that trains in an instant."""
    monkeypatch.chdir(with_rule_tables(format_1(tmp_path)))
