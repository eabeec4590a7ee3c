"""Auxiliary training targets. Errors are rare, but every sample has a true tilt and tear state to learn from."""

import numpy as np

from CataractAILib.forecasting.track_sampler import RATE_HZ
from CataractAITraining.simulator.operation import Operation

_LOOKAHEADS_S = (0.0, 0.7, 1.5)
AUXILIARY_TARGET_COUNT = 4 * len(_LOOKAHEADS_S)


def compute_auxiliary_targets(operation: Operation) -> np.ndarray:
    """Return the targets at each tick, as (ticks, AUXILIARY_TARGET_COUNT).

    They are the tilt, the tear's radius, its outward heading and whether the flap is held, at each of `_LOOKAHEADS_S`.
    """
    states = [operation.get_state_at(time) for time in operation.compute_frame_times(RATE_HZ).tolist()]
    values = [(state.tilt_deg, state.tear_end, state.tear_heading, state.flap_is_held) for state in states]
    tilts, tear_ends, headings, is_held = np.array(values).T
    outward_headings = np.cos(np.angle(headings) - np.angle(tear_ends)) * is_held.real
    radii = np.clip(4 * (np.abs(tear_ends) - 2.7), -2, 3)
    current_targets = np.column_stack([np.abs(tilts) / 3 - 2, radii, 5 * outward_headings, 2 * is_held.real])
    ticks = np.arange(len(current_targets))
    future_ticks = [np.minimum(ticks + round(lookahead_s * RATE_HZ), ticks[-1]) for lookahead_s in _LOOKAHEADS_S]
    return np.hstack([current_targets[indices] for indices in future_ticks], dtype=np.float32)
