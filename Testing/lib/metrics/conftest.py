import numpy as np
import pytest

from CataractAILib.records import Eye, FrameRecord, Region, ToolDetection


@pytest.fixture(scope="session")
def make_records():
    """Return a factory of records from functions of time, in millimeters. A tool's tip is relative to the eye."""

    def make(
        tools, seconds=20, fps=30, pixels_per_mm=40, eye=lambda t: (0, 0), step=lambda t: "capsulorhexis", wound=None
    ):
        records = []
        for index in range(round(seconds * fps)):
            time = index / fps
            center = np.array([640, 360]) + pixels_per_mm * np.array(eye(time))
            detections = []
            for name, get_tip in tools.items():
                if (tip_mm := get_tip(time)) is not None:
                    tip = tuple(center + pixels_per_mm * np.array(tip_mm))
                    shaft = np.subtract(tip_mm, wound(time)) if wound else None
                    heading = np.degrees(np.arctan2(shaft[1], shaft[0])) if wound else None
                    detections.append(
                        ToolDetection(name, (*tip, tip[0] + 50, tip[1] + 50), tip, 0.9, heading_deg=heading)
                    )
            lens = Region((*(center - 4 * pixels_per_mm), *(center + 4 * pixels_per_mm)), 0.99)
            eye_state = Eye(tuple(center), 1 / pixels_per_mm, (3.0, 4.0))
            records.append(FrameRecord(index, time, 1280, 720, lens, tuple(detections), eye=eye_state, step=step(time)))
        return records

    return make
