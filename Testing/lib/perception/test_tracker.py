import pytest

from CataractAILib.perception.detector import Detection
from CataractAILib.perception.steps import find_step_intervals
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import Region, ToolDetection

SIZE = (1000, 1000)
LENS = Region((350, 350, 650, 650), 1.0)
LIMBUS = Region((266, 266, 734, 734), 1.0)  # 40 pixels to a millimeter


def create_tool(name, tip=(500, 520), heading=-120, width=20):
    box = (tip[0], tip[1], 800, 1000) if heading < -90 else (200, tip[1], tip[0], 1000)
    return ToolDetection(name, box, tip, 0.9, name, None, heading, width)


def run_tracker(*segments, fps=30):
    """Track `segments`, each a duration in seconds followed by the visible tools."""
    frames = [tuple(tools) for seconds, *tools in segments for _ in range(round(seconds * fps))]
    tracker = Tracker()
    return [
        tracker.update(index, index / fps, SIZE, Detection(LENS, LIMBUS, tools)) for index, tools in enumerate(frames)
    ]


def list_step_names(records):
    return [interval.name for interval in find_step_intervals(records)]


def test_the_limbus_sets_the_scale_and_the_center():
    eye = run_tracker((0.1,))[-1].eye
    assert eye.to_mm((540, 420)) == pytest.approx((1, -2))


def test_a_brief_misclassification_changes_only_the_raw_name():
    records = run_tracker(
        (1, create_tool("cystotome")), (0.2, create_tool("viscoelastic_cannula")), (1, create_tool("cystotome"))
    )
    assert {(record.tools[0].name, record.tools[0].track) for record in records} == {("cystotome", 1)}
    assert records[32].tools[0].raw_name == "viscoelastic_cannula"


def test_a_wrong_first_name_is_corrected():
    assert run_tracker((0.2, create_tool("other")), (1, create_tool("cystotome")))[-1].tools[0].name == "cystotome"


def test_a_gap_stays_empty_and_only_a_short_one_keeps_the_identity():
    records = run_tracker(
        (1, create_tool("cystotome")), (0.2,), (1, create_tool("cystotome")), (2,), (1, create_tool("cystotome"))
    )
    assert records[33].tools == ()
    assert [records[index].tools[0].track for index in (0, 40, -1)] == [1, 1, 2]


def test_two_tools_keep_their_identities_when_their_tips_meet():
    left = create_tool("other", (495, 520), heading=-60)
    right = create_tool("cystotome", (505, 520))
    crossed = create_tool("cystotome", (494, 520)), create_tool("other", (506, 520), heading=-60)
    records = run_tracker((1, left, right), (0.1, *crossed))
    assert [(tool.name, tool.track) for tool in records[-1].tools] == [("cystotome", 2), ("other", 1)]


@pytest.mark.parametrize("fps", [4, 30, 60])
def test_the_four_steps_follow_their_tools_at_any_frame_rate(fps):
    names = ("keratome_straight", "viscoelastic_cannula", "keratome_angled", "cystotome", "capsulorhexis_forceps")
    records = run_tracker(*[segment for name in names for segment in ((4, create_tool(name)), (1,))], fps=fps)
    intervals = find_step_intervals(records)
    assert list_step_names(records) == ["paracentesis", "viscoelastic", "main_incision", "capsulorhexis"]
    assert [interval.start for interval in intervals] == pytest.approx([0, 5, 10, 15], abs=0.6)


def test_a_tool_waiting_outside_the_eye_begins_no_step():
    assert list_step_names(run_tracker((3, create_tool("cystotome", tip=(700, 900))))) == []


def test_cannulas_after_the_handpiece_are_not_the_viscoelastic_step():
    handpiece = create_tool("other", width=70)
    cannula = create_tool("viscoelastic_cannula")
    records = run_tracker((15, create_tool("capsulorhexis_forceps")), (1,), (10, handpiece), (1,), (10, cannula))
    assert list_step_names(records) == ["capsulorhexis", "later"]


def test_the_cannula_that_frees_the_lens_after_the_capsulorhexis_is_a_later_step():
    cannula = create_tool("viscoelastic_cannula")
    records = run_tracker((5, cannula), (1,), (20, create_tool("capsulorhexis_forceps")), (1,), (8, cannula))
    assert list_step_names(records) == ["viscoelastic", "capsulorhexis", "later"]


def test_a_capsulorhexis_goes_on_after_more_viscoelastic():
    forceps = create_tool("capsulorhexis_forceps")
    records = run_tracker((20, forceps), (1,), (6, create_tool("viscoelastic_cannula")), (1,), (10, forceps))
    assert records[-1].step == "capsulorhexis"


def test_an_unnamed_needle_is_a_capsulorhexis_only_once_it_outlasts_an_injection():
    records = run_tracker((3, create_tool("keratome_angled")), (1,), (14, create_tool("other")))
    assert [records[seconds * 30].step for seconds in (10, 17)] == ["main_incision", "capsulorhexis"]


def test_tilt_is_measured_from_the_eye_at_rest():
    tracker = Tracker()
    for index in range(300):
        tilt_deg, tools = ((12, -3), ()) if index < 30 else ((12, 14), (create_tool("cystotome"),))
        record = tracker.update(index, index / 30, SIZE, Detection(LENS, LIMBUS, tools, tilt_deg))
    assert record.eye.tilt_deg == (0, 17)


def test_a_needle_mistaken_for_a_knife_as_it_enters_begins_no_incision():
    records = run_tracker((0.2, create_tool("keratome_angled")), (3, create_tool("cystotome")), fps=5)
    assert list_step_names(records) == ["capsulorhexis"]
