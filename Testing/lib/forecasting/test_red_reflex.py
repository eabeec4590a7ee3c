import pytest

from CataractAILib.forecasting.observation import Observation
from CataractAILib.forecasting.red_reflex import RedReflexClassifier


def classify_levels(baseline_levels, error_levels, tilt_deg=20):
    """Add one reflex level a second, and return the classification of each of `error_levels`."""
    classifier = RedReflexClassifier()
    for time, level in enumerate(baseline_levels):
        classifier.add_sample(time, Observation(0j, 0j, level))
    errors = []
    for time, level in enumerate(error_levels, start=len(baseline_levels)):
        observation = Observation(0j, complex(tilt_deg), level)
        classifier.add_sample(time, observation)
        errors.append(classifier.classify_error(observation, was_lost=errors[-1:] == ["red_reflex"]))
    return errors


@pytest.mark.parametrize(
    ("baseline", "level", "tilt_deg", "expected_error"),
    [
        (0.8, 0.55, 20, "red_reflex"),
        (0.2, 0.1, 20, "red_reflex"),
        (0.8, 0.55, 5, "red_reflex"),
        (0.8, 0.58, 20, "eye_tilt"),
        (0.6, 0.8, 20, "eye_tilt"),
        (0.04, 0.0, 20, "eye_tilt"),
        (0.0, 0.0, 20, "eye_tilt"),
        (0.8, 0.8, 5, None),
    ],
)
def test_a_loss_needs_a_reflex_that_dimmed(baseline, level, tilt_deg, expected_error):
    assert classify_levels([baseline] * 10, [level], tilt_deg) == [expected_error]


def test_a_long_loss_lasts_until_the_reflex_recovers():
    assert classify_levels([0.8] * 10, [0.3] * 30 + [0.6, 0.7]) == ["red_reflex"] * 31 + ["eye_tilt"]


@pytest.mark.parametrize("baseline_levels", [[0.9] * 60 + [0.4] * 15, [0.4] * 15 + [1.0] * 3])
def test_earlier_illumination_and_brief_glare_do_not_set_the_baseline(baseline_levels):
    assert classify_levels(baseline_levels, [0.4]) == ["eye_tilt"]
