from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from CataractAILib.core.constants import ERRORS, RISK_CLASSES
from CataractAILib.forecasting.windows import (
    SampleClock,
    compute_current_labels,
    compute_horizon_labels,
    compute_snippet_indices,
    is_window_observed,
)
from CataractAILib.records import Interval

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
errors_in_frames = st.lists(st.tuples(st.sampled_from(ERRORS), st.integers(0, 300), st.integers(0, 60)), max_size=6)


def create_intervals(errors):
    return [Interval(name, start / 30, (start + frames) / 30) for name, start, frames in errors]


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [(1.1, 1.1, False), (1.101, 1.101, True), (2.1, 2.1, True), (2.101, 3, False), (0, 1.1, False), (0, 9, True)],
)
def test_a_window_is_open_at_its_start_and_closed_at_its_end(start, end, expected):
    assert compute_horizon_labels([Interval("tear", start, end)], [0.1], 1).tolist() == [
        [expected, *[False] * 3, expected]
    ]


@seeded
@given(errors_in_frames, st.integers(1, 5))
def test_labels_agree_with_integer_arithmetic(errors, horizon):
    frames = range(300)
    future = compute_horizon_labels(create_intervals(errors), np.array(frames) / 30, horizon)
    present = compute_current_labels(create_intervals(errors), np.array(frames) / 30)
    for column, risk_class in enumerate(RISK_CLASSES):
        error_frames = {
            frame
            for name, start, length in errors
            if risk_class in (name, "any")
            for frame in range(start, start + length + 1)
        }
        windows = (range(frame + 30 * horizon + 1, frame + 30 * horizon + 31) for frame in frames)
        assert future[:, column].tolist() == [not error_frames.isdisjoint(window) for window in windows]
        assert present[:, column].tolist() == [frame in error_frames for frame in frames]


@seeded
@given(st.floats(0, 9.5), st.sampled_from([4, 5, 25, 29.97, 60]))
def test_a_point_event_marks_exactly_the_frame_that_follows_it(time, fps):
    times = np.arange(int(10 * fps)) / fps
    (marked,) = np.flatnonzero(compute_current_labels([Interval("smoothness", time, time)], times)[:, 0])
    assert -1e-5 <= times[marked] - time < 1 / fps


def test_an_error_long_before_the_first_frame_marks_nothing():
    assert not compute_current_labels([Interval("tear", 3, 3)], [30.0, 30.1]).any()


def test_a_window_past_the_end_is_unknown():
    assert is_window_observed([7.9, 8.0, 8.1], 1, 10.0).tolist() == [True, True, False]


@seeded
@given(st.integers(0, 10_000), st.integers(1, 60), st.integers(1, 12))
def test_a_snippet_is_evenly_spaced_and_finishes_on_its_end(end, length, step):
    assert compute_snippet_indices([end], length, step)[0].tolist() == [
        end - step * back for back in reversed(range(length))
    ]


@seeded
@given(st.sampled_from([4, 5, 12, 24, 25, 30, 50, 60]), st.sampled_from([1, 2, 3, 6]))
def test_each_tick_takes_the_first_frame_at_or_after_it(fps, stride):
    clock = SampleClock(30 / stride)
    sampled_frames = [frame for frame in range(3 * fps) for _ in range(clock.advance(round(frame / fps, 3)))]
    assert sampled_frames == [-(-Fraction(tick * stride * fps, 30) // 1) for tick in range(len(sampled_frames))]
    assert len(sampled_frames) == (3 * fps - 1) * 30 // (fps * stride) + 1
