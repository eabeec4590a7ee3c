"""A simulated surgeon, with fixed traits and a skill that increases with practice."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Surgeon:
    """The motor and perceptual parameters of one participant in one trial."""

    skill: float  # 0 at a first attempt, 1 for an expert
    left_handed: bool
    wound_deg: float  # direction of the main incision in the image
    clockwise: bool
    cystotome_arc_deg: float  # torn before changing to forceps
    radius_mm: float  # target radius of the opening
    tremor_mm: float
    tremor_hz: float
    drift_mm: float  # slow error of the tip's position
    depth_drift_mm: float
    reaction_s: float
    travel_mm_s: float
    tearing_mm_s: float
    hesitation_s: float
    pivot_fraction: float  # the fraction of a movement that pivots about the wound; the rest drags the eye
    lean_deg: float  # resting force on the wound, as an eye tilt
    tilt_threshold_deg: float
    decentration_threshold_mm: float
    grasp_distance_mm: float  # from the end of the tear
    grasp_error_deg: float
    stroke_mm: float  # torn before regrasping
    anticipation: float  # the fraction of the outward bias for which the pull compensates
    steering_per_mm: float  # radians of correction for each millimeter off the circle
    aim_error_deg: float
    run_out_threshold_mm: float


def sample_surgeon(seed: int, participant_index: int, trial_index: int) -> Surgeon:
    """Sample a participant's parameters after `trial_index` previous trials. Only skill varies between trials."""
    rng = np.random.default_rng([seed, participant_index, 0])
    initial_skill = rng.beta(0.6, 0.9)
    learning_time_constant = rng.uniform(15, 60)
    skill_noise = np.random.default_rng([seed, participant_index, 1, trial_index]).normal(0, 0.04)
    skill = min(max(1 - (1 - initial_skill) * math.exp(-trial_index / learning_time_constant) + skill_noise, 0.0), 1.0)

    speed_factor = float(rng.lognormal(0, 0.15))

    def sample_trait(novice: float, expert: float, sigma: float = 0.15) -> float:
        return float((novice + (expert - novice) * skill**1.3) * rng.lognormal(0, sigma))

    return Surgeon(
        skill=skill,
        left_handed=bool(rng.random() < 0.15),
        wound_deg=float(rng.choice([90, 90, 90, 270, 0, 180]) + rng.uniform(-35, 35)),
        clockwise=bool(rng.random() < 0.5),
        cystotome_arc_deg=float(rng.uniform(25, 110)),
        radius_mm=float(rng.normal(2.55, 0.08)),
        tremor_mm=sample_trait(0.035, 0.012, 0.25),
        tremor_hz=float(rng.uniform(7, 11)),
        drift_mm=sample_trait(0.11, 0.035),
        depth_drift_mm=sample_trait(0.3, 0.12),
        reaction_s=sample_trait(0.55, 0.22),
        travel_mm_s=speed_factor * sample_trait(1.6, 7.0),
        tearing_mm_s=speed_factor * sample_trait(0.4, 1.5),
        hesitation_s=sample_trait(3.4, 0.1, 0.25) / speed_factor,
        pivot_fraction=1 - sample_trait(0.55, 0.15),
        lean_deg=sample_trait(7.6, 4.2),
        tilt_threshold_deg=sample_trait(14.0, 10.5, 0.06),
        decentration_threshold_mm=sample_trait(3.0, 1.0),
        grasp_distance_mm=sample_trait(1.2, 0.8, 0.1),
        grasp_error_deg=sample_trait(16, 5),
        stroke_mm=sample_trait(1.4, 3.8),
        anticipation=sample_trait(1.2, 1.3, 0.06),
        steering_per_mm=sample_trait(0.55, 0.9),
        aim_error_deg=sample_trait(9, 3.5),
        run_out_threshold_mm=sample_trait(3.15, 3.0, 0.02),
    )
