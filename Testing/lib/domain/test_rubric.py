import json

import pytest

from CataractAILib.domain.rubric import load_rubric
from CataractAILib.errors import InputError
from CataractAILib.metrics.trial import METRIC_CATALOG
from CataractAILib.scoring.feedback_topics import TOPICS


def test_bundled_rubric_describes_every_level_and_uses_only_defined_metrics():
    rubric = load_rubric()
    assert [criterion.number for criterion in rubric.criteria] == ["4", "5", "6", "7", "14", "15", "16", "17"]
    assert all(list(criterion.descriptions) == [2, 3, 4, 5] for criterion in rubric.criteria)
    metric_names = {name for criterion in rubric.criteria for name in criterion.measurements}
    assert metric_names | {topic.metric for topic in TOPICS} <= set(METRIC_CATALOG)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"levels": {"1": "Poor", "3": "Good"}}, "consecutive"),
        ({"criteria": [{"number": 1}]}, "has no 'title'"),
        ({"criteria": [{"number": 1, "title": "Phaco", "steps": ["phaco"]}]}, "phaco is not a step"),
        ({"format": 2}, "newer"),
    ],
)
def test_invalid_rubric_error_names_the_cause(tmp_path, overrides, message):
    (tmp_path / "site.json").write_text(json.dumps(load_rubric().to_dict() | overrides))
    with pytest.raises(InputError, match=f"site.json.*{message}"):
        load_rubric(tmp_path / "site.json")
