import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CataractAILib.core.constants import LATER_STEP, STEPS, TOOL_NAMES
from CataractAILib.metrics.trial import get_metric_info, trial_metrics
from CataractAILib.records import Eye, FrameRecord, Region, ToolDetection
from CataractAILib.scoring.feedback import generate_feedback
from CataractAILib.scoring.highlights import find_highlight_times

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)
pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.slow]


@st.composite
def trials(draw):
    """Generate flickering tools, an intermittent lens, and uneven, repeated or discontinuous timestamps."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    time = 0.0
    records = []
    intervals = draw(st.lists(st.sampled_from([0, 1 / 60, 0.1, 0.25, 0.55, 3]), min_size=1, max_size=3))
    steps = draw(st.lists(st.sampled_from([None, *STEPS, LATER_STEP]), min_size=1, max_size=4))
    names = draw(st.lists(st.sampled_from(TOOL_NAMES), max_size=3))
    frame_count = draw(st.integers(1, 80))
    presence = draw(st.sampled_from([0.3, 0.9, 1.0]))
    for index in range(frame_count):
        center = rng.uniform(280, 320, 2)
        tips = {name: tuple(rng.uniform(150, 450, 2)) for name in names if rng.random() < presence}
        tools = tuple(
            ToolDetection(name, (*tip, 600, 600), tip, rng.random(), heading_deg=rng.uniform(0, 90))
            for name, tip in tips.items()
        )
        lens = Region((*(center - 99), *(center + 99)), 0.9) if index == 0 or rng.random() < presence else None
        eye = Eye(tuple(center), 0.03, tuple(rng.normal(0, 12, 2)), focus=rng.random()) if lens else None
        records.append(
            FrameRecord(index, time, 600, 600, lens, tools, eye=eye, step=steps[index * len(steps) // frame_count])
        )
        time += rng.choice(intervals)
    return records


def scale_record(record, factor):
    def scale(values):
        return tuple(factor * value for value in values)

    return replace(
        record,
        width=factor * record.width,
        height=factor * record.height,
        lens=record.lens and replace(record.lens, box=scale(record.lens.box)),
        tools=tuple(replace(tool, box=scale(tool.box), tip=scale(tool.tip)) for tool in record.tools),
        eye=record.eye and replace(record.eye, centre=scale(record.eye.centre), mm_per_pixel=0.03 / factor),
    )


@seeded
@given(trials())
def test_any_records_give_finite_values_with_totals_that_add_up(records):
    metrics = trial_metrics(records)
    json.dumps(
        [metrics, generate_feedback(metrics, find_highlight_times(records), None, names_checked=True)], allow_nan=False
    )
    assert all(value >= 0 for name, value in metrics.items() if value and get_metric_info(name).kind == "total")
    for name in ("duration_s", "tip_path_mm", "eye_path_mm", "idle_time_s"):
        assert sum(metrics[f"{step}_{name}"] or 0 for step in STEPS) <= (metrics[name] or 0) + 1e-3
    assert (metrics["idle_time_s"] or 0) <= (metrics["duration_s"] or 0)
    assert all(metrics[f"{name}_usage_time"] <= metrics["total_time"] + 1e-3 for name in ("lens", "cystotome"))


@seeded
@given(trials())
def test_doubling_the_resolution_doubles_pixel_metrics_and_changes_no_other(records):
    before = trial_metrics(records)
    after = trial_metrics([scale_record(record, 2) for record in records])
    expected = {
        name: value and value * (2 if get_metric_info(name).unit == "px" else 1) for name, value in before.items()
    }
    assert after == pytest.approx(expected, abs=1e-3)


@seeded
@given(trials())
def test_the_order_of_tools_in_a_frame_changes_no_path(records):
    before = trial_metrics(records)
    after = trial_metrics([replace(record, tools=record.tools[::-1]) for record in records])
    paths = [name for name in before if "path" in name]
    assert [after[name] for name in paths] == pytest.approx([before[name] for name in paths], abs=1e-3)
