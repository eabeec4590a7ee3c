import numpy as np
import pytest

from CataractAILib.forecasting.observation import Observation
from CataractAILib.forecasting.track_features import HISTORY_LENGTH, compute_track_features
from CataractAILib.forecasting.track_sampler import TILT, TIP, TIP_AGE, TrackSampler


def create_observation(time, rotation=1):
    tip = (2 + 0.1 * time) * np.exp(0.3j * time)
    return Observation(rotation * (1 + 0.2j * time), rotation * (3 + time * 1j), 0.5, rotation * tip, rotation * 1j)


def collect_samples(fps, seconds=3, observe=create_observation):
    sampler = TrackSampler()
    return np.array(
        [sample for time in np.arange(seconds * fps + 1) / fps for sample in sampler.update(time, observe(time))]
    )


@pytest.mark.parametrize("fps", [4, 5, 25, 60])
def test_any_frame_rate_gives_ten_samples_a_second(fps):
    assert len(collect_samples(fps)) == 31
    assert collect_samples(fps)[-1, TIP] == pytest.approx(create_observation(3).tip_mm, abs=0.05)


def test_rotating_the_image_changes_no_feature():
    upright = collect_samples(10)
    transformed = collect_samples(10, observe=lambda time: create_observation(time, np.exp(2j)))
    assert compute_track_features(transformed[-HISTORY_LENGTH:].T) == pytest.approx(
        compute_track_features(upright[-HISTORY_LENGTH:].T), abs=1e-5
    )


def test_mirroring_the_image_changes_no_feature():
    def observe_mirrored(time):
        return Observation(*(np.conj(value) for value in create_observation(time)))

    upright = collect_samples(10)
    transformed = collect_samples(10, observe=observe_mirrored)
    assert compute_track_features(transformed[-HISTORY_LENGTH:].T) == pytest.approx(
        compute_track_features(upright[-HISTORY_LENGTH:].T), abs=1e-5
    )


def test_a_lost_tip_is_held_with_its_age():
    held = collect_samples(10, observe=lambda time: create_observation(time) if time <= 2 else None)
    assert held[-1, TIP] == held[20, TIP]
    assert held[-1, TIP_AGE] == pytest.approx(1.0)


def test_a_sudden_tilt_is_read_from_the_eyes_displacement_and_not_from_a_stray_glint():
    def measure_tilt(center_mm, measured_deg):
        initial = Observation(0j, 0j, 0.5, 2j)
        final = Observation(center_mm, measured_deg, 0.5, 2j)
        return abs(collect_samples(10, 3, lambda time: initial if time < 2.95 else final)[-1, TILT])

    assert measure_tilt(2, None) == pytest.approx(11, abs=0.5)
    assert measure_tilt(0, 11) < 1


def test_an_hour_without_frames_restarts_sampling_instead_of_filling_the_gap():
    sampler = TrackSampler()
    sampler.update(0, create_observation(0))
    assert len(sampler.update(3600, create_observation(1))) == sampler.sample_count == 1
