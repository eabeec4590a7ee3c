from collections import Counter
from pathlib import Path

import pytest

from CataractAILib.errors import InputError
from CataractAITraining.datasets.class_names import map_classes, read_class_table
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.datasets.source_videos import infer_videos
from CataractAITraining.datasets.splits import (
    allocate_splits,
    assign_folds,
    assign_splits,
    hold_out_videos,
    leave_one_participant_out,
    list_videos,
)


def create_frames(*videos):
    return [
        LabeledFrame(Path(), (9, 9), (), video, participant)
        for video, participant, count in videos
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("source_names", "expected"),
    [
        (["Lens", "Side-port knife"], ["lens", "keratome_straight"]),
        (["lens", "pupil"], ["ignore", "lens"]),
        (["iris", "diamondkeratomeiso"], ["lens", "keratome_angled"]),
        (["iris", "pupil"], ["ignore", "lens"]),
        (["Pupil", "Cornea", "Slit Knife"], ["lens", "limbus", "keratome_straight"]),
        (["lens", "slit knife"], ["lens", None]),
    ],
)
def test_class_mapping_depends_on_the_other_classes(source_names, expected):
    assert [map_classes(source_names, {}).get(name) for name in source_names] == expected


def test_class_table_overrides_the_synonyms(tmp_path):
    table = tmp_path / "classes.csv"
    table.write_text("Class;Name\nForceps;Capsulorhexis forceps\nIris;Limbus\nMüll;ignore\n", encoding="cp1252")
    mapped = map_classes(["forceps", "iris", "MÜLL"], read_class_table(table, "cp1252"))
    assert mapped == {"forceps": "capsulorhexis_forceps", "iris": "limbus", "MÜLL": "ignore"}


@pytest.mark.parametrize(("rows", "cause"), [("a,spoon", "row 2: 'spoon' is not"), ("a,lens\nA,other", "row 3: 'A'")])
def test_invalid_class_table_error_names_the_row(rows, cause, tmp_path):
    (tmp_path / "classes.csv").write_text(f"class,name\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_class_table(tmp_path / "classes.csv")


@pytest.mark.parametrize(
    ("image_name", "video"),
    [
        ("A1_1__00012.jpg", "A1_1"),
        ("case5013_01_png.rf.0a1b2c.jpg", "case5013"),
        ("op2-frame-7.png", "op2"),
        ("op3/images/train/000007.png", "op3"),
        ("op4/frame_000007.png", "op4"),
        ("1a2b3c4d-case5013_57.png", "case5013"),
        ("1a2b3c4d__video_0123456789ab__000057.png", "video_0123456789ab"),
        ("20240324-op_57.png", "20240324-op"),
        ("case5013_57 (1).png", "case5013"),
        ("case5013_57_flipped.png", "case5013"),
        ("case7-2024-03-24-10h15m30s123.png", "case7"),
        ("case7_00-01-23.png", "case7"),
        ("case7.mp4_snapshot_01.23_[2024.03.24].png", "case7"),
        ("op5/incision.png", "op5"),
        ("op6/snapshots/vlcsnap-2024-03-24-10h15m30s123.png", "op6"),
        ("images/vlcsnap-2024-03-24-10h15m30s123.png", None),
        ("Screenshot 2024-03-24 at 10.15.30.png", None),
        ("3f2a9c1b-7d4e-4f60-8a1b-0c2d3e4f5a61.png", None),
    ],
)
def test_video_is_the_image_name_without_the_frame_number(image_name, video):
    assert infer_videos([Path(image_name)], Path("labels.json"), [Path.cwd()]) == [video]


def test_only_unique_prefixes_are_stripped_as_upload_prefixes():
    names = ["1a2b3c4d-op_1.png", "12345678-op_2.png", "abcdef01-000001.png", "abcdef01-000002.png"]
    assert infer_videos([Path(name) for name in names], Path("labels.json"), []) == ["op", "op", "abcdef01", "abcdef01"]


@pytest.mark.parametrize("seed", range(5))
def test_held_out_videos_are_whole_and_match_the_fraction(seed):
    training, held_out = hold_out_videos(create_frames(*((str(n), None, 10) for n in range(10))), 0.3, seed)
    assert (len(training), len(held_out)) == (70, 30)
    assert not set(list_videos(training)) & set(list_videos(held_out))


def test_smaller_of_two_videos_is_held_out_and_a_single_video_is_rejected():
    assert list_videos(hold_out_videos(create_frames(("a", None, 60), ("b", None, 40)), 0.15, 0)[1]) == ["b"]
    with pytest.raises(InputError, match="one video"):
        hold_out_videos(create_frames(("a", None, 60)), 0.3, 0)


def test_fold_holds_out_all_videos_of_one_participant():
    folds = leave_one_participant_out(create_frames(("a", "P1", 2), ("b", "P2", 2), ("c", "P1", 2)))
    assert {participant: tuple(map(list_videos, split)) for participant, split in folds.items()} == {
        "P1": (["b"], ["a", "c"]),
        "P2": (["a", "c"], ["b"]),
    }


def test_participant_split_rejects_a_video_without_a_participant():
    with pytest.raises(InputError, match="no participant is known for b"):
        leave_one_participant_out(create_frames(("a", "P1", 2), ("b", None, 2), ("c", "P2", 2)))


def test_folds_are_assigned_round_robin_in_sorted_order():
    assert assign_folds(["c", "a", "b", "a"]) == {"a": 0, "b": 1, "c": 2}
    assert assign_folds(["c", "a", "b", "a"], max_folds=2) == {"a": 0, "b": 1, "c": 0}


def test_splits_are_allocated_in_proportion_with_at_least_one_item_each():
    assert allocate_splits(3, (0.98, 0.01, 0.01)) == ["train", "validation", "test"]
    assert Counter(allocate_splits(25, (0.6, 0.28, 0.12))) == {"train": 15, "validation": 7, "test": 3}


def test_participant_splits_match_release_0_1_0_in_any_input_order():
    participants_by_split = {"train": "acfg", "validation": "be", "test": "d"}
    expected = {participant: split for split, group in participants_by_split.items() for participant in group}
    assert assign_splits("gfedcbaa", (0.6, 0.2, 0.2)) == expected
