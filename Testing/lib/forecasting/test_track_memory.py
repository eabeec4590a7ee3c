import numpy as np
import pytest

from CataractAILib.forecasting.track_memory import TrackMemory

PULL = 2.6 * np.exp(1j * np.linspace(0, 1.5, 60))
RETRACTION = PULL[-1] * np.r_[np.linspace(1, 0.7, 8), np.full(10, 0.7)]


def run_memory(tips):
    memory = TrackMemory(tips[0])
    return [memory.update(tip, 0j) for tip in tips][-1][:3]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_pull_is_measured_whichever_way_it_turns(direction):
    swept_radians, _, pulled_mm = run_memory(PULL**direction * 2.6 ** (1 - direction))
    assert (swept_radians, pulled_mm) == pytest.approx((1.5 * direction, 1.5 * 2.6), rel=0.05)


def test_a_regrasp_ends_the_pull_and_leaves_the_front_where_it_was():
    swept_radians, front_mm, pulled_mm = run_memory(np.r_[PULL, RETRACTION])
    assert swept_radians == pytest.approx(1.5, abs=0.1)
    assert abs(front_mm - PULL[-1]) < 0.35
    assert pulled_mm < 0.2
