from collections import Counter

import pytest

from CataractAITraining.datasets.loading import read_label_set, read_labels

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cataract_1k(real_data):
    return read_labels(real_data / "cataract1k/coco", real_data / "cataract1k/frames", require_images=False)


def test_cataract_1k_is_read_completely_without_its_images(cataract_1k):
    assert (len(cataract_1k), len({frame.video for frame in cataract_1k})) == (2256, 30)
    assert sum(frame.image.exists() for frame in cataract_1k) == 15


def test_neither_the_implant_nor_a_second_outline_counts_as_a_lens(cataract_1k):
    for frame in cataract_1k:
        counts = Counter(item.name for item in frame.objects)
        assert counts["lens"] == counts["limbus"] == 1


def test_the_side_port_knife_comes_before_the_main_knife(cataract_1k):
    first_seen = {}
    for frame in sorted(cataract_1k, key=lambda frame: frame.image.name):
        for tool in frame.tools:
            first_seen.setdefault(tool.name, {}).setdefault(frame.video, frame.image.name)
    side = first_seen["keratome_straight"]
    main = first_seen["keratome_angled"]
    assert [side[video] < main[video] for video in side.keys() & main.keys()] == [True] * 15


def test_the_arms_of_open_forceps_are_one_tool(cataract_1k):
    forceps = [[tool for tool in frame.tools if tool.name == "capsulorhexis_forceps"] for frame in cataract_1k]
    assert max(map(len, forceps)) == 1
    assert any(len(tools[0].polygons) == 2 for tools in forceps if tools)


def test_supervisely_and_coco_agree_on_the_same_frames(cataract_1k, real_data):
    converted = {frame.image.name: frame for frame in cataract_1k}
    native = read_labels(real_data / "cataract1k/supervisely", require_images=False)
    assert len(native) == 12
    for frame in native:
        expected_boxes = {item.name: pytest.approx(item.box, abs=1) for item in converted[frame.image.name].objects}
        assert {item.name: item.box for item in frame.objects} == expected_boxes


def test_perk_lab_sample_uses_its_iris_as_the_lens_with_a_notice(real_data):
    labels = read_label_set([real_data / "tables/perk_lab_labels.csv"], require_images=False)
    names = [[item.name for item in frame.objects] for frame in labels.require_frames()]
    assert names == [["lens"], ["keratome_angled", "lens"], ["capsulorhexis_forceps"]]
    assert labels.unlabeled_count == 1
    assert "iris" in labels.list_notices()[0]
