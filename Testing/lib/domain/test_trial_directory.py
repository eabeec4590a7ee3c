import json
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from CataractAILib.analysis.rescoring import rescore
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory, list_trial_directories
from CataractAILib.errors import InputError

FORMAT_1_TRIAL = Path(__file__).parents[1] / "fixtures" / "trial-format-1"


@pytest.mark.slow
def test_format_1_trial_opens_and_is_rescored(tmp_path):
    trial_directory = TrialDirectory(shutil.copytree(FORMAT_1_TRIAL, tmp_path / "trial"))
    record = list(trial_directory.read_records())[-1]
    assert (record.step, sorted(record.risk)) == ("capsulorhexis", list("12345"))
    assert record.lens.radius < record.limbus.radius
    assert list(rescore(trial_directory)["scores"]) == ["4", "5", "6", "7", "14", "15", "16", "17"]
    assert "data:image/jpeg" in trial_directory.report_path.read_text(encoding="utf-8")


@pytest.mark.parametrize(("content", "cause"), [('{"format": 2}', "newer"), ('{"form', "damaged")])
def test_newer_or_damaged_summary_is_rejected(tmp_path, content, cause):
    (tmp_path / "trial.json").write_text(content)
    with pytest.raises(InputError, match=rf"trial\.json: .*{cause}"):
        TrialDirectory(tmp_path).summary()


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("../up", "_up"),
        ("a:b?", "a_b_"),
        ("NUL", "_NUL"),
        ("metrics.csv", "_metrics.csv"),
        ("..", "trial"),
        ("白" * 99, "白" * 40),
    ],
)
def test_any_name_gives_a_new_directory_directly_under_the_parent(tmp_path, name, expected_name):
    paths = [TrialDirectory.create(tmp_path, name).path for _ in range(2)]
    assert paths == [tmp_path / expected_name, tmp_path / f"{expected_name}-2"]
    assert list_trial_directories(tmp_path) == []


def test_summary_type_declares_every_key_of_a_format_1_trial():
    summary = json.loads((FORMAT_1_TRIAL / "trial.json").read_bytes())
    assert TypeAdapter(TrialSummary).validate_python(summary, strict=True) == summary
