"""Commands still write every released file, key and column, with the released JSON types."""

import pytest

from Testing.compatibility.contracts import find_schema_breaks, read_expected
from Testing.compatibility.scenarios import SCENARIOS

pytestmark = pytest.mark.slow

RELEASED_OUTPUTS = read_expected("outputs")
# Undocumented keys that held the advice on the opening's shape and its drawing, neither of which is shown.
REMOVED_KEYS = ("trial.json $.moments.rhexis_roundness", "figures.json $.capsulorhexis_mm")


@pytest.mark.parametrize("scenario", RELEASED_OUTPUTS)
def test_outputs_keep_their_keys_and_types(scenario, format_1, tmp_path):
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    actual = SCENARIOS[scenario](format_1, output_directory)
    breaks = [
        f"{name} {message}"
        for name, expected in RELEASED_OUTPUTS[scenario].items()
        for message in find_schema_breaks(expected, actual[name])
        if not f"{name} {message}".startswith(REMOVED_KEYS)
    ]
    assert not breaks, "\n".join(breaks)
