"""The topics of feedback: for each metric, the text that trainees read and how its video time is found."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from CataractAILib.metrics.kinematics import compute_activity_by_tick, compute_drift_distances
from CataractAILib.metrics.motion import TrialMotion

# Returns times, and a cost at each of them that is high where performance was poor.
type Trace = Callable[[TrialMotion], tuple[np.ndarray, np.ndarray]]

_MIN_BRIEF_STEP_S = 2.0  # an incision or an injection takes only a few seconds in total


@dataclass(frozen=True)
class FeedbackTopic:
    """The feedback on one metric: `strength` is the text for a good value, and `advice` for a poor one."""

    metric: str
    strength: str | None  # None if a good value is never praised
    advice: str
    trace: Trace
    named_advice: str | None = None  # for setups on which tool names have been checked; {tool} is the active one
    min_measured_s: float = 10.0  # of `trace`, below which the topic gives no feedback


def _trace_eye_field(field: str) -> Trace:
    return lambda motion: (motion.eye["time"], motion.eye[field])


def _trace_tip_field(field: str) -> Trace:
    return lambda motion: (motion.tips["time"], motion.tips[field])


def _trace_idleness(motion: TrialMotion) -> tuple[np.ndarray, np.ndarray]:
    return motion.times, np.where(motion.missing, np.nan, 1 - compute_activity_by_tick(motion))


def _trace_drift(motion: TrialMotion) -> tuple[np.ndarray, np.ndarray]:
    return motion.eye["time"], compute_drift_distances(motion.eye["offset_mm"])


_DECENTRATION_TOPIC = FeedbackTopic(
    "decentration_mm",
    "You kept the eye in the middle of the view.",
    "The eye drifted off centre. Stop and recentre the microscope before you go on.",
    _trace_eye_field("decentration_mm"),
)

# Compared with the bundled ranges. Low decentration may come from the camera's mounting, and a short duration from a
# step that was recognized only in part, so neither is praised.
ROUTINE_TOPICS = (
    FeedbackTopic(
        "eye_drift_mm",
        "You kept the eye steady in the view.",
        "The eye wandered across the view. Do not push it with the instruments, and let it settle before you go on.",
        _trace_drift,
    ),
    replace(_DECENTRATION_TOPIC, strength=None),
    FeedbackTopic(
        "duration_s",
        None,
        "Reaching the end of the capsulorhexis took long. Plan each manoeuvre, and have its instrument ready.",
        _trace_idleness,
    ),
)

# Compared with other trials on the same setup.
COHORT_TOPICS = (
    _DECENTRATION_TOPIC,
    FeedbackTopic(
        "tilt_deg",
        "You kept the eye in primary position.",
        "The eye rolled. Float the instrument in the middle of the wound, without pressing on its walls.",
        _trace_eye_field("tilt_deg"),
        named_advice="The eye rolled. Float the {tool} in the middle of the wound, without pressing on its walls.",
    ),
    FeedbackTopic(
        "wound_slide_mm",
        "You pivoted at the wound.",
        "The instrument dragged sideways in the wound. Swing the handle about the incision, like an oar in its lock.",
        _trace_tip_field("wound_slide_mm"),
        named_advice="The {tool} dragged sideways in the wound. Swing it about the incision, like an oar in its lock.",
    ),
    FeedbackTopic(
        "eye_path_mm",
        "The eye stayed still while you worked.",
        "The eye was pushed about. Steady it with your second hand, and enter along the line of the incision.",
        _trace_eye_field("speed_mm_s"),
    ),
    FeedbackTopic(
        "smoothness",
        "Your movements were smooth.",
        "Your movements came in fits and starts. Rest your hands on the brow and move from the fingers.",
        _trace_tip_field("jerk_mm_s3"),
        named_advice="The {tool} moved in fits and starts. Rest your hands on the brow and move from the fingers.",
    ),
    FeedbackTopic(
        "idle_time_s",
        "You went from one manoeuvre to the next without hesitating.",
        "There were long pauses. Plan the next manoeuvre, and have its instrument ready, before you enter the eye.",
        _trace_idleness,
    ),
    FeedbackTopic(
        "paracentesis_tip_path_mm",
        "The paracentesis was one clean pass.",
        "The paracentesis took extra movement. Line the blade up first, then go in and out on one line.",
        _trace_tip_field("speed_mm_s"),
        min_measured_s=_MIN_BRIEF_STEP_S,
    ),
    FeedbackTopic(
        "viscoelastic_duration_s",
        "You filled the chamber without delay.",
        "Filling the chamber took long. Pass the cannula across first, and inject as you withdraw.",
        _trace_idleness,
        min_measured_s=_MIN_BRIEF_STEP_S,
    ),
    FeedbackTopic(
        "main_incision_tip_path_mm",
        "The main incision was made with little wasted movement.",
        "The main incision took extra movement. Choose the site and the plane before the blade touches the cornea.",
        _trace_tip_field("speed_mm_s"),
        min_measured_s=_MIN_BRIEF_STEP_S,
    ),
    FeedbackTopic(
        "capsulorhexis_tip_path_mm",
        "You led the tear round with little wasted movement.",
        "The capsulorhexis took extra movement. Grasp the flap close to the tear, and lead it further with each grasp.",
        _trace_tip_field("speed_mm_s"),
        named_advice="The {tool} travelled far. Take the flap close to the tear, and lead it further each time.",
    ),
)

TOPICS = tuple({topic.metric: topic for topic in (*COHORT_TOPICS, *ROUTINE_TOPICS)}.values())  # one for each metric
