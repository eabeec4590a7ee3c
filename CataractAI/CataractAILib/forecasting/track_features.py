"""The track-based forecaster's input: rotation-invariant features of the motion of the tip and the eye."""

import numpy as np

from CataractAILib.forecasting import track_sampler as column

FEATURE_COUNT = 45
HISTORY_LENGTH = 21  # samples per row of features
_TIP_LAGS = np.array([1, 3, 8, 20])
_EYE_LAGS = np.array([2, 5, 10, 20])
_TYPICAL_RADIUS_MM = 2.6


def compute_track_features(windows: np.ndarray) -> np.ndarray:
    """Convert (..., columns, HISTORY_LENGTH) samples, oldest first, to (..., FEATURE_COUNT) features of order one."""
    latest = np.moveaxis(windows[..., -1:], -2, 0)
    tip, shaft, drift, tilt, dimming = latest[[column.TIP, column.SHAFT, column.DRIFT, column.TILT, column.DIMMING]]
    tip_moves = tip - windows[..., column.TIP, -1 - _TIP_LAGS]
    eye_moves = windows[..., column.CENTER, -1:] - windows[..., column.CENTER, -1 - _EYE_LAGS]
    dimmings = dimming - windows[..., column.DIMMING, -1 - _EYE_LAGS[:2]]
    handedness = np.where(latest[column.SWEPT].real >= 0, 1, -1)  # mirrors a counterclockwise tear

    # Dividing by a direction gives a vector's parallel and perpendicular components.
    outward, tilt_direction = np.exp(1j * np.angle([tip, tilt]))
    along_radius = np.concatenate([4 * tip_moves, shaft, tilt_direction], axis=-1) / outward
    tilt_vectors = [4 * eye_moves, drift, latest[column.TILT_RESIDUAL] / 2, shaft, tip_moves[..., 2:3]]
    along_tilt = np.concatenate(tilt_vectors, axis=-1) / tilt_direction
    vectors = np.concatenate([along_radius, along_tilt], axis=-1)
    radius_mm = np.abs(tip)
    magnitudes = [radius_mm - 2, 3 * (radius_mm - _TYPICAL_RADIUS_MM), np.abs(tilt) / 4 - 2.5, np.abs(drift)]
    scalars = [4 * dimming, 10 * dimmings, latest[column.HAS_TILT], 4 * np.minimum(latest[column.TIP_AGE].real, 1.0)]
    memory_features = _compute_memory_features(latest, handedness)
    features = np.concatenate([vectors, handedness * vectors.imag, *magnitudes, *scalars, *memory_features], axis=-1)
    return np.asarray(np.arcsinh(features.real), np.float32)


def _compute_memory_features(latest: np.ndarray, handedness: np.ndarray) -> list[np.ndarray]:
    front = latest[column.FRONT]
    from_front = 2 * (latest[column.TIP] - front) / np.exp(1j * np.angle(front))
    return [
        from_front,
        handedness * from_front.imag,
        3 * (np.abs(front) - _TYPICAL_RADIUS_MM),
        np.abs(latest[column.SWEPT]) / 2 - 1.5,
        latest[column.RMS_TILT] / 1.5 - 5,
        25 * latest[column.MEAN_STEP] - 2,
        latest[column.PULLED] - 1,
        np.log(latest[column.SAMPLE_COUNT]) / 2 - 2,
    ]
