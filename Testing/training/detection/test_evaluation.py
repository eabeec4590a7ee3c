from pathlib import Path

import pytest

from CataractAILib.records import FrameRecord, Region, ToolDetection
from CataractAITraining.datasets.labels import LabeledFrame, LabeledObject
from CataractAITraining.detection.evaluation import Ratio, evaluate_detections

BOX = (0, 0, 100, 100)
DISJOINT_BOX = (200, 200, 300, 300)


def make_pair(labels, tools=(), lens=None):
    frame = LabeledFrame(Path(), (400, 400), tuple(LabeledObject(*label) for label in labels), mm_per_pixel=0.02)
    detections = tuple(ToolDetection(name, box, (3, 4), confidence) for name, box, confidence in tools)
    return frame, FrameRecord(0, 0, 400, 400, lens and Region(lens, 0.9), detections)


def test_average_precision_is_the_area_under_the_curve():
    predictions = [(BOX, 0.9), (DISJOINT_BOX, 0.8), (BOX, 0.7), (BOX, 0.6)]
    result = evaluate_detections(
        [make_pair([("forceps", BOX)], [("forceps", *prediction)]) for prediction in predictions]
    )
    assert result.ap50 == {"forceps": pytest.approx((1 + 3 / 4 + 3 / 4) / 4)}


def test_undetected_class_has_zero_ap_and_unlabeled_class_is_omitted():
    result = evaluate_detections([make_pair([("forceps", BOX), ("lens", BOX)], [("cystotome", BOX, 0.9)], BOX)])
    assert (result.ap50, result.map50) == ({"forceps": 0, "lens": 1}, 0.5)


def test_tool_recall_and_precision_are_independent_of_names():
    result = evaluate_detections(
        [
            make_pair([("forceps", BOX)], [("cystotome", (0, 0, 100, 45), 0.9)]),
            make_pair([("forceps", BOX)], [("forceps", BOX, 0.9), ("other", BOX, 0.5)]),
            make_pair(
                [("other", BOX), ("cystotome", DISJOINT_BOX)], [("other", BOX, 0.9), ("other", (0, 200, 9, 209), 0.9)]
            ),
        ]
    )
    assert (result.tool_recall, result.tool_precision, result.tools_named) == (Ratio(3, 4), Ratio(3, 5), Ratio(1, 2))


def test_missed_and_false_lenses_are_both_counted():
    lens = [("lens", BOX)]
    result = evaluate_detections(
        [make_pair(lens, lens=(4, 0, 104, 100)), make_pair(lens), make_pair([], lens=BOX), make_pair([])]
    )
    assert (result.lens_good, result.false_lenses) == (Ratio(1, 2), Ratio(1, 2))
    assert result.lens_centre_error == pytest.approx(0.04)


def test_tip_error_is_measured_only_where_a_tip_is_labeled():
    result = evaluate_detections(
        [make_pair([("forceps", BOX, None, tip)], [("forceps", BOX, 0.9)]) for tip in ((0, 0), None)]
    )
    assert (result.tip_error_px, result.tip_error_mm) == (5, pytest.approx(0.1))
