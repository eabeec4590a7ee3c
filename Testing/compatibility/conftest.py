import pytest

pytest.register_assert_rewrite("Testing.compatibility.scenarios")

from Testing.compatibility.scenarios import extract_fixture  # noqa: E402


@pytest.fixture
def format_1(tmp_path):
    """A fresh copy of the files that commit 9ed0f4e wrote."""
    return extract_fixture(tmp_path / "format_1")
