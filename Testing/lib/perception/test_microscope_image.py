"""The microscope's image is found beside bars, panels and a second view, and an ordinary frame is left whole."""

import json

import cv2
import numpy as np
import pytest

from CataractAILib.core.resources import get_resource_path
from CataractAILib.domain.frame import Frame
from CataractAILib.errors import InputError
from CataractAILib.formats.video.image_sequence import read_image
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.perception.microscope_image import (
    LiveImageFinder,
    find_image_in_still,
    find_microscope_image,
    resolve_crop,
)

WIDTH = 320
HEIGHT = 180
VIEW = (0, 0, WIDTH, HEIGHT)
FPS = 10


@pytest.fixture(scope="module")
def views():
    frames = VideoReader(get_resource_path("Sample", "video.mp4")).read_frames((WIDTH, HEIGHT), 2, 5)
    return [frame.rgb for frame in frames if frame.index % 3 == 0]


def add_border(rgb, left=0, top=0, right=0, bottom=0, color=(0, 0, 0)):
    return cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_CONSTANT, value=color)


def render_second_view(rgb):
    """The disparity is greater at the center, which is nearer; the camera is also dimmer and a little lower."""
    height, width = rgb.shape[:2]
    y, x = np.mgrid[:height, :width].astype(np.float32)
    disparity = 0.03 * width * (1 + np.exp(-((x - width / 2) ** 2 + (y - height / 2) ** 2) / (width / 5) ** 2))
    shifted = cv2.remap(rgb, x + disparity, y + 2, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return (shifted * 0.85).astype(np.uint8)


def stack_views(rgb, axis, **border):
    return np.concatenate([add_border(view, **border) for view in (rgb, render_second_view(rgb))], axis)


def add_machine_panel(rgb, color=(32, 48, 64)):
    left = rgb.shape[1]
    frame = add_border(rgb, right=128, color=color)
    values = np.random.default_rng(int(rgb.sum())).integers(600, size=4)
    for row, value in enumerate(values):
        cv2.putText(frame, f"VAC {value}", (left + 8, 18 + 20 * row), 0, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    cv2.ellipse(frame, (left + 64, 120), (28, 28), 0, 0, int(values[0]), (0, 200, 255), 3)
    cv2.rectangle(frame, (left + 8, 160), (left + 8 + int(values[1]) // 6, 172), (0, 200, 0), -1)
    return frame


def add_vignette(rgb, radius, softness=1):
    y, x = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    gain = np.clip((radius - np.hypot(x - rgb.shape[1] / 2, y - rgb.shape[0] / 2)) / softness, 0, 1)
    return (rgb * gain[..., None]).astype(np.uint8)


def add_caption(rgb):
    frame = rgb.copy()
    frame[-24:, :200] = 0
    return cv2.putText(frame, "OR 3  CAM 1", (5, rgb.shape[0] - 6), 0, 0.6, (255, 255, 255))


def render_title_card(like):
    card = np.full_like(like, (20, 40, 120))
    card[40:120, 60:260] = 240
    return cv2.putText(card, "Eye clinic", (75, 90), 0, 1, (0, 0, 0), 2)


def write_video(path, images):
    with VideoWriter(path, images[0].shape[1::-1], None, fps=FPS, crf=23) as writer:
        for index, rgb in enumerate(images):
            writer.write(rgb, index / FPS)
    return VideoReader(path)


def run_live(images):
    finder = LiveImageFinder()
    return [finder.update(Frame(index, index / FPS, rgb)) for index, rgb in enumerate(images)]


LAYOUTS = {
    "letterbox": (lambda rgb: add_border(rgb, top=30, bottom=30), (0, 30, 320, 210)),
    "pillarbox": (lambda rgb: add_border(rgb, left=50, right=50), (50, 0, 370, 180)),
    "portrait": (lambda rgb: add_border(rgb, top=100, bottom=288), (0, 100, 320, 280)),
    "window": (lambda rgb: add_border(rgb, 20, 30, 130, 40, (200, 200, 210)), (20, 30, 340, 210)),
    "flat_panel": (lambda rgb: add_border(rgb, left=106, color=(32, 48, 64)), (106, 0, 426, 180)),
    "machine_panel": (add_machine_panel, VIEW),
    "black_machine_panel": (lambda rgb: add_machine_panel(rgb, (0, 0, 0)), VIEW),
    "side_by_side": (lambda rgb: stack_views(rgb, 1), VIEW),
    "top_and_bottom": (lambda rgb: stack_views(rgb, 0), VIEW),
    "pillarboxed_views": (lambda rgb: stack_views(rgb, 1, left=40, right=40), (40, 0, 360, 180)),
    "letterboxed_pair": (lambda rgb: stack_views(rgb, 1, top=90, bottom=90), (0, 90, 320, 270)),
    "pair_with_panel": (lambda rgb: add_machine_panel(stack_views(rgb, 1)), VIEW),
}
FULL_FRAMES = {
    "plain": lambda rgb: rgb,
    "vignette": lambda rgb: add_vignette(rgb, 80),
    "clipped_vignette": lambda rgb: add_vignette(rgb, 120),
    "dark_surround": lambda rgb: add_vignette(rgb, 110, softness=50),
    "caption": add_caption,
    "blank": np.zeros_like,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_image_is_found_in_a_file_and_within_a_second_live(layout, views, tmp_path):
    compose, expected = LAYOUTS[layout]
    video = write_video(tmp_path / "video.mp4", [compose(rgb) for rgb in views])
    image = find_microscope_image(video, None, None)
    assert image.box == pytest.approx(expected, abs=1)
    assert image.frame_size is None
    (live_image,) = set(run_live([frame.rgb for frame in video.read_frames()])[FPS:])
    assert live_image.box == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("name", FULL_FRAMES)
def test_a_full_frame_is_not_cropped(name, views, tmp_path):
    video = write_video(tmp_path / "video.mp4", [FULL_FRAMES[name](rgb) for rgb in views])
    assert find_microscope_image(video, None, None) is None
    assert set(run_live([frame.rgb for frame in video.read_frames()])) == {None}


@pytest.mark.parametrize(("axis", "frame_size", "side"), [(1, (640, 180), "left"), (0, (320, 360), "top")])
def test_a_squeezed_pair_is_stretched(axis, frame_size, side, views, tmp_path):
    images = [cv2.resize(stack_views(rgb, axis), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) for rgb in views]
    image = find_microscope_image(write_video(tmp_path / "video.mp4", images), None, None)
    assert (image.box, image.frame_size) == (VIEW, frame_size)
    assert f"stereo pair; its {side} view" in image.note


@pytest.mark.parametrize(("compose", "expected"), [(np.copy, None), (add_machine_panel, VIEW)])
@pytest.mark.parametrize("opening", ["still_eye", "fade_in", "title_card"])
def test_a_still_eye_or_an_opening_does_not_change_the_result(opening, compose, expected, views, tmp_path):
    images = [compose(rgb) for rgb in views]
    images = {
        "still_eye": images[:1] * 50,
        "fade_in": [(images[0] * (index / 20)).astype(np.uint8) for index in range(20)] + images,
        "title_card": [render_title_card(images[0])] * 20 + images,
    }[opening]
    image = find_microscope_image(write_video(tmp_path / "video.mp4", images), None, None)
    assert (image and image.box) == expected
    (live_image,) = set(run_live(images)[20 + FPS :])
    assert (live_image and live_image.box) == pytest.approx(expected, abs=2)


def test_only_the_span_is_sampled(views, tmp_path):
    full = [cv2.resize(rgb, (448, 180)) for rgb in views]
    video = write_video(tmp_path / "video.mp4", full * 4 + [add_machine_panel(rgb) for rgb in views] * 2)
    assert find_microscope_image(video, 0, 12) is None
    assert find_microscope_image(video, 12, None).box == VIEW


def test_the_live_result_survives_darkness_and_follows_a_new_layout(views):
    boxed = [add_border(rgb, left=50, right=50) for rgb in views]
    dimmed = [add_vignette(rgb, 110, softness=30) for rgb in boxed]
    full = [cv2.resize(rgb, (420, 180)) for rgb in views]
    images = run_live(boxed + [np.zeros_like(boxed[0])] * len(views) + dimmed + full)
    assert len(set(images[FPS : 3 * len(views)]) - {None}) == 1
    assert None not in images[FPS : 3 * len(views)]
    assert set(images[3 * len(views) + 12 :]) == {None}


def test_real_frames_with_a_dark_surround_are_whole_and_their_bars_are_found(real_data):
    for path in sorted((real_data / "cataract1k" / "frames").glob("*.png")):
        rgb = cv2.resize(read_image(path), (384, 288), interpolation=cv2.INTER_AREA)
        assert find_image_in_still(rgb) is None, path
        assert find_image_in_still(add_border(rgb, left=64, right=64)).box == pytest.approx((64, 0, 448, 288), abs=1)
    video = VideoReader(real_data / "cataract1k" / "operations" / "case_4693.mp4")
    assert find_microscope_image(video, None, None).box == (0, 28, 224, 196)


def test_compression_blocks_in_a_real_dark_surround_are_not_bars(real_data):
    video = VideoReader(real_data / "cataract1k" / "operations" / "case_4695_irrigation_aspiration.mp4")
    assert [find_image_in_still(rgb) for rgb in video.sample_frames(9, video.size)] == [None] * 9


@pytest.mark.slow
def test_detect_measures_within_the_image(views, tmp_path, cataractai):
    paths = [tmp_path / "plain.png", tmp_path / "portrait.png"]
    for path, rgb in zip(paths, [views[0], add_border(views[0], top=100, bottom=288)], strict=True):
        cv2.imwrite(str(path), rgb[..., ::-1])
    plain, portrait = map(json.loads, cataractai("detect", *paths).stdout.splitlines())
    assert portrait["image_box"] == [0, 100, 320, 280]
    assert portrait["lens"]["box"] == pytest.approx(np.add(plain["lens"]["box"], (0, 100, 0, 100)), abs=0.2)


def test_a_crop_is_converted_to_a_box_or_rejected_with_its_values():
    assert resolve_crop((10, 20, 310, 160), (320, 180), "a.mp4").box == (10, 20, 320, 180)
    with pytest.raises(InputError, match=r"a\.mp4: the crop 10,20,311,160 .* 320×180"):
        resolve_crop((10, 20, 311, 160), (320, 180), "a.mp4")
    with pytest.raises(InputError, match="0,0,0,100 is too small"):
        resolve_crop((0, 0, 0, 100), (320, 180), "a.mp4")


def test_a_small_textured_object_on_a_flat_background_is_not_the_image():
    rgb = np.full((240, 320, 3), 90, np.uint8)
    rgb[40:100, 200:280] = np.random.default_rng(0).integers(180, 220, (60, 80, 1))
    assert find_image_in_still(rgb) is None
