"""The motion of the eye and of the tool tips relative to it, in millimeters, on a common clock."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from CataractAILib.core.constants import LATER_STEP, LIMBUS_DIAMETER_MM, STEPS, TOOL_NAMES
from CataractAILib.metrics.columns import STEP_NAMES, RecordColumns
from CataractAILib.metrics.signals import (
    SMOOTHING_S,
    TICK_S,
    compute_derivative_norm,
    resample_to_ticks,
    split_into_runs,
)

WORKING_RADIUS_MM = 7.0  # a tool whose tip is further from the center is not at the eye
_PRESENCE_RAMP_MM = 0.5  # a tool that hovers at that radius is partly present, and does not flicker
_MARGIN_TICKS = round(2.5 * SMOOTHING_S / TICK_S)  # smoothing spreads a movement this far beyond its visit
_LIMBUS_RADIUS_MM = LIMBUS_DIAMETER_MM / 2
_INSIDE_RADIUS_MM = 4.5  # a tip this near the center has passed through a wound
_MAX_BACKDATING_S = 5.0  # a tool that arrived earlier belongs to the previous step

EYE_DTYPE = np.dtype(
    [(name, float) for name in ("time", "decentration_mm", "speed_mm_s", "tilt_deg", "focus")]
    + [("offset_mm", float, 2)]  # the image's center, relative to the eye's
)
TIP_DTYPE = np.dtype(
    [("time", float), ("visit", int), ("tool", "U24")]
    + [(name, float) for name in ("present", "x_mm", "y_mm", "speed_mm_s", "jerk_mm_s3", "wound_slide_mm")]
)


@dataclass(frozen=True)
class TrialMotion:
    """Structured arrays with a row per tick (`eye`) or per tick and tool (`tips`). NaN means not measured.

    A visit is one continuous period with one tool in view. Its rows are contiguous and in time order, and extend
    `_MARGIN_TICKS` beyond it at either end, with `present` at 0.
    """

    times: np.ndarray  # every tick, whether or not the eye was detected
    steps: np.ndarray  # for each of `times`, the step's name, or ""
    eye: np.ndarray
    tips: np.ndarray
    missing: np.ndarray  # for each of `times`, whether it lies in a gap

    def select_step(self, step: str) -> TrialMotion:
        return self.select_ticks(self.steps == step)

    def select_ticks(self, mask: np.ndarray) -> TrialMotion:
        """Return the motion at the ticks where the boolean `mask` over `times` is true."""
        times = self.times[mask]
        eye = self.eye[np.isin(self.eye["time"], times)]
        tips = self.tips[np.isin(self.tips["time"], times)]
        return TrialMotion(times, self.steps[mask], eye, tips, self.missing[mask])


def compute_trial_motion(columns: RecordColumns) -> TrialMotion:
    """Return the motion from the first step's start to the last one's end; with no step, of the whole recording."""
    frame_times = columns.frames["time"]
    times = np.arange(math.ceil(frame_times[0] / TICK_S), math.floor(frame_times[-1] / TICK_S) + 1) * TICK_S
    nearest_frames = np.searchsorted((frame_times[1:] + frame_times[:-1]) / 2, times)
    step_codes = columns.frames["step"][nearest_frames].astype(int)
    tips = _compute_tip_rows(columns)
    steps = _backdate_step_starts(times, np.array(STEP_NAMES)[step_codes], tips)
    is_missing = np.zeros(len(times), bool)
    for gap in columns.gaps:
        start = np.searchsorted(times, gap.start + 1e-6) if gap.start > frame_times[0] else 0
        stop = np.searchsorted(times, gap.end + 1e-6)
        is_missing[start:stop] = True

    is_included = steps != LATER_STEP
    _trim_mask(is_included, np.isin(steps, STEPS))
    _trim_mask(is_included, ~is_missing)  # frozen or blank video at either end is not part of the trial
    return TrialMotion(times, steps, _compute_eye_rows(columns.frames), tips, is_missing).select_ticks(is_included)


def _trim_mask(mask: np.ndarray, bounds: np.ndarray) -> None:
    """Clear `mask` in place before the first and after the last true element of `bounds`, if it has one."""
    indices = np.flatnonzero(bounds)
    if len(indices):
        mask[: indices[0]] = False
        mask[indices[-1] + 1 :] = False


def _backdate_step_starts(times: np.ndarray, steps: np.ndarray, tips: np.ndarray) -> np.ndarray:
    """Return `steps` with each start moved back to the arrival of the step's tools.

    A step is recognized only once its tool is in use, so the recognized boundary falls within a movement.
    """
    present_tips = tips[tips["present"] > 0]
    first_rows = np.flatnonzero(np.diff(present_tips["visit"], prepend=-1))
    arrivals = present_tips["time"][first_rows]
    departures = np.maximum.reduceat(present_tips["time"], first_rows)
    change_indices = np.flatnonzero(steps[1:] != steps[:-1]) + 1
    backdated = steps.copy()
    for previous_index, index in pairwise([0, *change_indices]):
        change_time = times[index]
        earliest_arrival = max(times[previous_index], change_time - _MAX_BACKDATING_S)
        is_new_visit = (earliest_arrival < arrivals) & (arrivals <= change_time) & (change_time <= departures)
        if steps[index] and is_new_visit.any():
            start_time = departures[departures < change_time].max(initial=arrivals[is_new_visit].min())
            backdated[np.searchsorted(times, start_time) : index] = steps[index]
    return backdated


def _compute_eye_rows(frames: np.ndarray) -> np.ndarray:
    frames = frames[~np.isnan(frames["offset_mm"][:, 0])]
    samples = np.column_stack([frames["offset_mm"], frames["tilt_deg"], frames["focus"]])
    chunks = [np.empty(0, EYE_DTYPE)]
    for run in split_into_runs(frames["time"], frames["segment"]):
        ticks, values = resample_to_ticks(frames["time"][run], samples[run])
        offsets_mm = values[:, :2]
        tilts_deg = values[:, 2:4]
        rows = np.empty(len(ticks), EYE_DTYPE)
        rows["time"] = ticks * TICK_S
        rows["decentration_mm"] = np.hypot(*offsets_mm.T)
        rows["offset_mm"] = offsets_mm
        rows["speed_mm_s"] = compute_derivative_norm(offsets_mm)
        rows["tilt_deg"] = np.hypot(*tilts_deg.T)
        rows["focus"] = values[:, 4]
        chunks.append(rows)
    return np.concatenate(chunks)


def _compute_tip_rows(columns: RecordColumns) -> np.ndarray:
    tools = columns.tools[~np.isnan(columns.tools["tip_mm"][:, 0])]
    chunks = [np.empty(0, TIP_DTYPE)]
    for track_id in dict.fromkeys(tools["track"].tolist()):
        detections = tools[tools["track"] == track_id]
        frame_indices = detections["frame"].astype(int)
        times = columns.frames["time"][frame_indices]
        for run in split_into_runs(times, columns.frames["segment"][frame_indices]):
            chunks.append(_compute_visit_rows(times[run], detections[run], visit_id=len(chunks)))
    return np.concatenate(chunks)


def _compute_visit_rows(times: np.ndarray, detections: np.ndarray, visit_id: int) -> np.ndarray:
    headings = np.radians(detections["heading_deg"])
    radii_mm = np.hypot(*detections["tip_mm"].T)
    # A tool crosses from the image's edge within a frame or two, so zoom and frame rate would decide how much of that
    # path is measured. Tips outside the limbus are therefore projected onto it.
    clamped_tips_mm = detections["tip_mm"] / np.maximum(radii_mm / _LIMBUS_RADIUS_MM, 1)[:, None]
    samples = np.column_stack([clamped_tips_mm, np.cos(headings), np.sin(headings)])
    ticks, values = resample_to_ticks(times, samples, _MARGIN_TICKS)
    tips_mm = values[:, :2]
    presence = _compute_presence(ticks * TICK_S, times, radii_mm)

    rows = np.empty(len(ticks), TIP_DTYPE)
    rows["time"] = ticks * TICK_S
    rows["visit"] = visit_id
    rows["tool"] = TOOL_NAMES[np.bincount(detections["name"].astype(int)).argmax()]
    rows["present"] = presence
    rows["x_mm"] = tips_mm[:, 0]
    rows["y_mm"] = tips_mm[:, 1]
    rows["speed_mm_s"] = compute_derivative_norm(tips_mm)
    rows["jerk_mm_s3"] = compute_derivative_norm(tips_mm, order=3)
    rows["wound_slide_mm"] = _compute_wound_slide(tips_mm, values[:, 2:] * presence[:, None])
    is_within_margin = np.convolve(presence, np.ones(2 * _MARGIN_TICKS + 1), "same") > 0
    return np.asarray(rows[is_within_margin])


def _compute_presence(tick_times: np.ndarray, times: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
    """Return the tool's presence at the eye, from 0 to 1. It ramps over one frame at either end of `times`."""
    interval = np.ptp(times) / (len(times) - 1)
    visibility = np.interp(tick_times, [times[0] - interval, times[0], times[-1], times[-1] + interval], [0, 1, 1, 0])
    depth_mm = WORKING_RADIUS_MM - np.interp(tick_times, times, radii_mm)
    return visibility * np.clip(depth_mm / _PRESENCE_RAMP_MM + 0.5, 0, 1)


def _compute_wound_slide(tips_mm: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Return the distance of the shaft's crossing of the limbus from its median. A tool that pivots there has 0."""
    slide_mm = np.full(len(tips_mm), np.nan)
    heading_norms = np.hypot(*headings.T)
    is_inside = (np.hypot(*tips_mm.T) < _INSIDE_RADIUS_MM) & (heading_norms > 0.5)
    if is_inside.sum() >= 1 / TICK_S:
        tips_mm = tips_mm[is_inside]
        directions = headings[is_inside] / heading_norms[is_inside, None]
        projections = (tips_mm * directions).sum(axis=1)
        squared_radii = (tips_mm**2).sum(axis=1)
        inserted_mm = projections + np.sqrt(projections**2 + _LIMBUS_RADIUS_MM**2 - squared_radii)
        crossings = tips_mm - inserted_mm[:, None] * directions
        slide_mm[is_inside] = np.linalg.norm(crossings - np.median(crossings, axis=0), axis=1)
    return slide_mm
