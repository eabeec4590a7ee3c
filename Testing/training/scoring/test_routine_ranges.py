from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from CataractAILib.errors import InputError
from CataractAILib.scoring.reference_ranges import load_reference_ranges
from CataractAITraining.datasets.labels import LabeledFrame, LabeledObject, create_outlined_object
from CataractAITraining.scoring.routine_ranges import (
    compute_reference_ranges,
    measure_centration,
    measure_duration,
    summarize_values,
)


def create_frame(number, x_mm, tool_name):
    """Return a frame at 40 pixels per mm whose limbus is `x_mm` off center, and is clipped by the image's edges."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    points = np.column_stack([400 + 40 * x_mm + 234 * np.cos(angles), 200 + 234 * np.sin(angles)])
    objects = [create_outlined_object("limbus", [points.clip(0, (799, 399))], "")]
    if tool_name:
        objects.append(LabeledObject(tool_name, (0, 0, 9, 9)))
    return LabeledFrame(Path(f"case1_{number}.png"), (800, 400), tuple(objects))


def test_centration_covers_the_first_tool_to_the_end_of_the_capsulorhexis():
    measured = [(1, "keratome_straight"), (3, None), *[(1, "cystotome"), (3, "cystotome")] * 4]
    samples = [(-4, None), *measured, (-4, "viscoelastic_cannula"), (-4, "other"), (-4, "capsulorhexis_forceps")]
    frames = [create_frame(number, *sample) for number, sample in enumerate(samples)]
    assert measure_centration(frames[::-1]) == pytest.approx({"decentration_mm": 2, "eye_drift_mm": 1}, abs=0.01)


def test_duration_includes_tool_exchanges_and_ends_with_the_capsulorhexis():
    rows = [("Incision", 5, 8), ("Incision", 12, 15), ("Capsulorhexis", 30, 60), ("Hydrodissection", 65, 80)]
    assert measure_duration(pd.DataFrame(rows, columns=["comment", "sec", "endsec"])) == {"duration_s": 55}


def test_an_operation_is_tested_against_the_limit_of_the_others():
    expected = {"operation_count": 5, "quartiles": [2, 3, 4], "limit": 10, "left_out_above_limit": 1}
    assert summarize_values([1, 2, 3, 4, 9]) == expected  # the limit of 1 to 4 is 7.75


def test_a_directory_without_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"phases: 0 usable case_\*\.csv files"):
        compute_reference_ranges(tmp_path)


@pytest.mark.slow
def test_the_bundled_ranges_are_those_of_the_dataset_without_the_test_operation(real_data):
    ranges = compute_reference_ranges(real_data / "cataract1k")
    assert ranges == load_reference_ranges()
    assert ranges["metrics"]["duration_s"]["operation_count"] == 55
    assert sum(reference["left_out_above_limit"] for reference in ranges["metrics"].values()) <= 2
