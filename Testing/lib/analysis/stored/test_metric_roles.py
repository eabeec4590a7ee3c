import pytest

from CataractAILib.analysis.stored.exports import format_metric_roles
from CataractAILib.metrics.trial import get_metric_info


@pytest.mark.parametrize(
    ("metric_name", "expected_roles"),
    [
        ("tracked_cystotome_path_length", "Any = CystotomeTipToCystotome"),
        ("tracked_keratome_angled_rotation_deg", "Any = MainKnifeTipToMainKnife"),
        ("keratome_angled_path_length", "Any = MainKnife"),
        ("lens_mean_distance", "Any = Lens"),
        ("total_time", ""),
    ],
)
def test_metric_roles_have_perk_tutor_format(metric_name, expected_roles):
    assert format_metric_roles(get_metric_info(metric_name)) == expected_roles
