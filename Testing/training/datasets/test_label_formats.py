import base64
import csv
import json
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from CataractAILib.errors import InputError
from CataractAITraining.datasets.loading import read_label_set, read_labels

SIZE = (200, 100)
OBJECTS = [("Pupil", (40, 20, 100, 80)), ("Cystotome Needle", (90, 50, 200, 100))]
EXPECTED = [("lens", (40, 20, 100, 80)), ("cystotome", (90, 50, 200, 100))]


def write_text_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_blank_image(path, size=SIZE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path, **options)


def write_coco(directory, objects=OBJECTS):
    write_blank_image(directory / "images/train/œil 7_0001.png")
    content = {
        "images": [{"id": 5, "file_name": "œil 7_0001.png", "width": 200, "height": 100}],
        "categories": [{"id": 9 - n, "name": name} for n, (name, _) in enumerate(objects)],
        "annotations": [
            {"image_id": 5, "category_id": 9 - n, "bbox": [x0, y0, x1 - x0, y1 - y0], "segmentation": []}
            for n, (_, (x0, y0, x1, y1)) in enumerate(objects)
        ],
    }
    return write_text_file(directory / "annotations/instances_train.json", "\ufeff" + json.dumps(content))


def write_yolo(directory, objects=OBJECTS):
    write_blank_image(directory / "train/images/œil 7_0001.JPG", format="JPEG")
    write_text_file(directory / "data.yaml", f"names: {json.dumps([name for name, _ in objects])}")
    write_text_file(directory / "classes.txt", "\n".join(name for name, _ in objects))
    write_text_file(directory / "README.roboflow.txt", "Exported today")
    lines = [
        f"{n} {(x0 + x1) / 400} {(y0 + y1) / 200} {(x1 - x0) / 200} {(y1 - y0) / 100}"
        for n, (_, (x0, y0, x1, y1)) in enumerate(objects)
    ]
    return write_text_file(directory / "train/labels/œil 7_0001.txt", "\r\n".join(lines) + "\r\n\r\n")


def write_cvat(directory, objects=OBJECTS):
    write_blank_image(directory / "images/œil 7_0001.png")
    boxes = "".join(f'<box label="{n}" xtl="{b[0]}" ytl="{b[1]}" xbr="{b[2]}" ybr="{b[3]}"/>' for n, b in objects)
    image = f'<image id="0" name="œil 7_0001.png" width="200" height="100">{boxes}<tag label="blurred"/></image>'
    return write_text_file(directory / "annotations.xml", f"<annotations><version>1.1</version>{image}</annotations>")


def write_supervisely(directory, objects=OBJECTS):
    write_blank_image(directory / "img/œil 7_0001.png")
    write_text_file(directory / "meta.json", '{"classes": []}')
    shapes = [
        {"classTitle": n, "geometryType": "rectangle", "points": {"exterior": [b[:2], b[2:]]}} for n, b in objects
    ]
    content = {"size": {"width": 200, "height": 100}, "objects": shapes}
    return write_text_file(directory / "ann/œil 7_0001.png.json", json.dumps(content))


def write_perk_lab(directory, objects=OBJECTS, heading="Tool bounding box", delimiter=","):
    write_blank_image(directory / "œil 7_0001.png")
    write_text_file(directory / "scores.csv", "trial,4\na,3\n")
    boxes = [{"class": n, "xmin": b[0], "xmax": b[2], "ymin": b[1], "ymax": b[3]} for n, b in objects]
    with (directory / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        rows = [["", "FileName", heading], [0, "œil 7_0000.png", []], [1, "œil 7_0001.png", boxes]]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return directory / "labels.csv"


ROW_OF_SECOND_OBJECT = {
    write_coco: "annotation 2",
    write_yolo: "line 2",
    write_cvat: "image œil 7_0001.png",
    write_supervisely: "object 2",
    write_perk_lab: "row 3",
}
every_format = pytest.mark.parametrize("write", ROW_OF_SECOND_OBJECT)


def get_rounded_boxes(frame):
    return [(item.name, tuple(round(edge) for edge in item.box)) for item in frame.objects]


@every_format
def test_every_format_gives_the_same_frame(write, tmp_path):
    write(tmp_path)
    (frame,) = read_labels(tmp_path)
    assert (get_rounded_boxes(frame), frame.size, frame.video) == (EXPECTED, SIZE, "œil 7")
    assert frame.read_rgb().shape == (100, 200, 3)


@every_format
def test_box_outside_its_frame_is_reported_by_file_and_row(write, tmp_path):
    path = write(tmp_path, [OBJECTS[0], ("cystotome", (90, 50, 230, 100))])
    with pytest.raises(InputError, match=f"{path.name}, {ROW_OF_SECOND_OBJECT[write]}: .* outside its 200×100 frame"):
        read_labels(tmp_path)


@every_format
def test_unknown_class_is_reported_unless_a_table_maps_it(write, tmp_path):
    path = write(tmp_path, [OBJECTS[0], ("Nadel", OBJECTS[1][1])])
    with pytest.raises(InputError, match=f"{path.name}, {ROW_OF_SECOND_OBJECT[write]}: unknown class 'Nadel'"):
        read_labels(tmp_path)
    (frame,) = read_label_set([tmp_path], classes={"nadel": "cystotome"}).require_frames()
    assert get_rounded_boxes(frame) == EXPECTED


@every_format
def test_missing_image_is_rejected_unless_images_are_optional(write, tmp_path):
    path = write(tmp_path)
    next(image for image in tmp_path.rglob("œil*") if image.suffix in (".png", ".JPG")).unlink()
    with pytest.raises(InputError, match=f"{path.name}.*: the image œil 7_0001.* is missing"):
        read_labels(tmp_path)
    (frame,) = read_labels(tmp_path, require_images=False)
    assert [item.name for item in frame.objects] == ["lens", "cystotome"]


@every_format
def test_truncated_label_file_is_reported(write, tmp_path):
    path = write(tmp_path)
    path.write_bytes(path.read_bytes()[:-14])
    with pytest.raises(InputError, match=path.name):
        read_labels(tmp_path)


@pytest.mark.parametrize(("heading", "delimiter"), [("Tool Bounding Box", ";"), ("Label Title", "\t")])
def test_perk_lab_heading_aliases_are_accepted(heading, delimiter, tmp_path):
    write_perk_lab(tmp_path, heading=heading, delimiter=delimiter)
    assert get_rounded_boxes(read_labels(tmp_path)[0]) == EXPECTED


def test_a_perk_lab_cell_is_never_run_as_code(tmp_path):
    table = write_text_file(
        tmp_path / "labels.csv", f"FileName,Label Title\na.png,\"open('{tmp_path / 'ran'}', 'w')\"\n"
    )
    with pytest.raises(InputError, match="row 2: not a list of boxes"):
        read_labels(table)
    assert not (tmp_path / "ran").exists()


def test_box_outside_by_a_rounding_error_is_clipped(tmp_path):
    write_coco(tmp_path, [("lens", (-0.4, 0, 200.5, 100))])
    assert read_labels(tmp_path)[0].objects[0].box == (0, 0, 200, 100)


def test_labels_for_another_image_size_are_rejected(tmp_path):
    write_cvat(tmp_path)
    write_blank_image(tmp_path / "images/œil 7_0001.png", (400, 200))
    with pytest.raises(InputError, match=r"labeled at 200×100, but .* is 400×200"):
        read_labels(tmp_path)


def test_truncated_image_is_rejected(tmp_path):
    write_cvat(tmp_path)
    image = tmp_path / "images/œil 7_0001.png"
    image.write_bytes(image.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged, or not an image"):
        read_labels(tmp_path)


def test_image_size_respects_exif_orientation(tmp_path):
    write_yolo(tmp_path)
    exif = Image.Exif()
    exif[0x0112] = 6
    write_blank_image(tmp_path / "train/images/œil 7_0001.JPG", (100, 200), format="JPEG", exif=exif)
    (frame,) = read_labels(tmp_path)
    assert (get_rounded_boxes(frame), frame.read_rgb().shape) == (EXPECTED, (100, 200, 3))


def test_image_labeled_twice_is_rejected(tmp_path):
    path = write_coco(tmp_path)
    with pytest.raises(InputError, match="already labeled"):
        read_label_set([path, tmp_path]).require_frames()


def test_yolo_polygons_keep_their_outline(tmp_path):
    write_text_file(write_yolo(tmp_path), "0 0.1 0.2 0.5 0.2 0.3 0.9")
    (lens,) = read_labels(tmp_path)[0].objects
    assert lens.polygons == (((20, 20), (100, 20), (60, 90)),)
    assert lens.box == (20, 20, 100, 90)


def test_supervisely_bitmaps_become_outlines(tmp_path):
    data = base64.b64encode(zlib.compress(cv2.imencode(".png", np.full((21, 31), 255, np.uint8))[1])).decode()
    shape = {"classTitle": "pupil", "geometryType": "bitmap", "bitmap": {"data": data, "origin": [10, 5]}}
    write_text_file(
        write_supervisely(tmp_path), json.dumps({"size": {"width": 200, "height": 100}, "objects": [shape]})
    )
    assert get_rounded_boxes(read_labels(tmp_path)[0]) == [("lens", (10, 5, 40, 25))]


def test_cvat_tracks_give_each_video_its_own_frames(tmp_path):
    for video in ("monday", "tuesday"):
        write_blank_image(tmp_path / video / "images/frame_000003.PNG", format="PNG")
        write_text_file(
            tmp_path / video / "annotations.xml",
            """<annotations><meta><task><original_size><width>200</width><height>100</height></original_size></task>
            </meta><track label="lens"><ellipse frame="3" outside="0" cx="70" cy="10" rx="30" ry="30"/>
            <ellipse frame="4" outside="1" cx="70" cy="10" rx="30" ry="30"/></track><track label="forceps">
            <box frame="3" outside="0" xtl="100" ytl="45" xbr="140" ybr="55" rotation="90"/></track></annotations>""",
        )
    frames = read_labels(tmp_path)
    assert [(frame.video, frame.image.parts[-3]) for frame in frames] == [("monday",) * 2, ("tuesday",) * 2]
    assert get_rounded_boxes(frames[0]) == [("lens", (40, 0, 100, 40)), ("forceps", (115, 30, 125, 70))]

    (tmp_path / "monday/images/frame_000003.PNG").unlink()
    with pytest.raises(InputError, match=r"monday.*frame 3: the image frame_000003 is missing"):
        read_labels(tmp_path)


def test_format_1_panel_labels_give_only_the_checked_frames(tmp_path):
    write_blank_image(tmp_path / "images/a__000001.png")
    write_blank_image(tmp_path / "images/a__000003.png")
    write_text_file(
        tmp_path / "labels.json",
        """{"format": 1, "names": ["cystotome", "lens"], "frames": [
        {"image": "images/a__000001.png", "width": 200, "height": 100, "video": "a", "participant": "P1",
         "checked": true, "objects": [{"name": "cystotome", "box": [90, 50, 200, 100], "tip": [91, 52]}]},
        {"image": "images/a__000002.png", "width": 200, "height": 100, "video": "a", "participant": "P1",
         "checked": false, "objects": [{"name": "lens", "box": [0, 0, 9, 9]}]},
        {"image": "images/a__000003.png", "width": 200, "height": 100, "video": "a", "participant": "P1",
         "checked": true, "objects": []}]}""",
    )
    first, empty = read_labels(tmp_path)
    assert (first.participant, first.tools[0].tip, empty.objects) == ("P1", (91, 52), ())


def test_directory_without_labels_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no labels here"):
        read_labels(tmp_path)


def write_one_coco_box(directory, image_name, annotation):
    image = {"id": 1, "file_name": image_name, "width": 1024, "height": 768}
    content = {
        "images": [image],
        "categories": [{"id": 1, "name": "cystotome"}],
        "annotations": [{"image_id": 1, "category_id": 1, "segmentation": []} | annotation],
    }
    (directory / "labels.json").write_text(json.dumps(content))
    (directory / image_name).parent.mkdir(exist_ok=True)
    Image.new("L", (1024, 768)).save(directory / image_name)


@pytest.mark.parametrize(("rotation", "expected"), [(60, (391, 212, 609, 568)), (0.0, (300, 380, 700, 400))])
def test_a_rotated_coco_box_is_read_as_in_cvats_xml(tmp_path, rotation, expected):
    write_one_coco_box(tmp_path, "a_1.png", {"bbox": [300, 380, 400, 20], "attributes": {"rotation": rotation}})
    assert get_rounded_boxes(read_labels(tmp_path)[0]) == [("cystotome", expected)]


def test_snapshot_is_rejected_unless_its_directory_names_the_video(tmp_path):
    name = "vlcsnap-2024-03-24-10h15m30s123.png"
    write_one_coco_box(tmp_path, name, {"bbox": [300, 380, 400, 20]})
    with pytest.raises(InputError, match=r"vlcsnap.* does not identify its source video"):
        read_labels(tmp_path)
    write_one_coco_box(tmp_path, f"case7/{name}", {"bbox": [300, 380, 400, 20]})
    assert read_labels(tmp_path)[0].video == "case7"
