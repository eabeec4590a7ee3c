"""The geometry of the capsulorhexis. All but the time without red reflex is inferred from the tip's path.

Points and tilts in the image plane are complex numbers.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from CataractAILib.forecasting.observation import extract_observation
from CataractAILib.metrics.tear_path import find_pulls, infer_edge
from CataractAILib.records import FrameRecord, Point

_MAX_FRAME_DURATION_S = 0.5
GEOMETRY_TITLES = {
    "rhexis_diameter_mm": "Diameter (mm)",
    "rhexis_roundness": "Roundness (1 is a circle)",
    "rhexis_decentration_mm": "Distance from the lens's centre (mm)",
    "rhexis_largest_radius_mm": "Largest radius (mm)",
    "rhexis_regrasps": "Regrasps",
    "rhexis_without_red_reflex_s": "Time without red reflex (s)",
}


@dataclass(frozen=True)
class CapsulorhexisGeometry:
    """The measurements of one opening. Each field but `path_mm` is the metric `rhexis_<field>`."""

    path_mm: tuple[Point, ...]  # a closed outline, relative to the lens's center, y down
    diameter_mm: float  # of the circle with the same area
    roundness: float  # the minimum width divided by the maximum width
    decentration_mm: float
    largest_radius_mm: float  # from the lens's center
    regrasps: int
    without_red_reflex_s: float | None  # None if the detector measures no tilt

    def to_metrics(self) -> dict[str, float]:
        values = {name: getattr(self, name.removeprefix("rhexis_")) for name in GEOMETRY_TITLES}
        return {name: round(value, 2) for name, value in values.items() if value is not None}


def measure_capsulorhexis(records: Iterable[FrameRecord]) -> CapsulorhexisGeometry | None:
    """Return the opening's geometry, or None unless the tip was detected around most of the circle."""
    times = []
    tips_mm = []
    tilts_deg = []
    without_red_reflex_s = 0.0
    previous_time = 0.0
    for record in records:
        if "red_reflex" in record.errors_now:
            without_red_reflex_s += min(record.time - previous_time, _MAX_FRAME_DURATION_S)
        previous_time = record.time
        if record.tools and (observation := extract_observation(record)) and observation.tip_mm is not None:
            times.append(record.time)
            tips_mm.append(observation.tip_mm)
            tilts_deg.append(observation.tilt_deg or 0j)
    if not times:
        return None
    pulls = find_pulls(np.array(times), _correct_foreshortening(np.array(tips_mm), np.array(tilts_deg)))
    outline = infer_edge(pulls)
    if outline is None:
        return None
    return measure_outline(outline, len(pulls) - 1, without_red_reflex_s if any(tilts_deg) else None)


def measure_outline(outline: np.ndarray, regrasps: int, without_red_reflex_s: float | None) -> CapsulorhexisGeometry:
    """Return the geometry of the polygon `outline`, whose vertices are in millimeters from the lens's center."""
    next_vertices = np.roll(outline, -1)
    triangle_areas = (outline.conj() * next_vertices).imag / 2  # signed; each triangle has a vertex at the origin
    area = triangle_areas.sum()
    centroid = (triangle_areas * (outline + next_vertices)).sum() / (3 * area)
    rotations = np.exp(-1j * np.angle(outline))
    widths = np.ptp((outline[:, None] * rotations).real, axis=0)
    closed_outline = np.append(outline, outline[0]).round(2)
    return CapsulorhexisGeometry(
        path_mm=tuple((point.real, point.imag) for point in closed_outline.tolist()),
        diameter_mm=float(2 * np.sqrt(abs(area) / np.pi)),
        roundness=float(widths.min() / widths.max()),
        decentration_mm=float(abs(centroid)),
        largest_radius_mm=float(np.abs(outline).max()),
        regrasps=regrasps,
        without_red_reflex_s=without_red_reflex_s,
    )


def _correct_foreshortening(tips_mm: np.ndarray, tilts_deg: np.ndarray) -> np.ndarray:
    """Return `tips_mm` scaled along the direction of each tilt, as they would appear in an untilted eye."""
    tilt_directions = np.exp(1j * np.angle(tilts_deg))
    distances_along_tilt = (tips_mm / tilt_directions).real
    extra_scale = 1 / np.cos(np.radians(np.abs(tilts_deg))) - 1
    return np.asarray(tips_mm + tilt_directions * distances_along_tilt * extra_scale)
