"""Masking of frames of the bundled sample, with captions drawn on them and synthetic records."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from CataractAILib.core.resources import get_resource_path
from CataractAILib.domain.frame import Frame, resize_image
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.masking.masker import FrameMasker, mask_stills, mask_video
from CataractAILib.masking.text import detect_text
from CataractAILib.records import Eye, FrameRecord

SIZE = (640, 360)
EYE = Eye((320, 180), 11.7 / 280)
PUPIL = np.s_[100:260, 240:400]


@pytest.fixture(scope="module")
def images():
    """One second of the capsulorhexis, with forceps and glints in view."""
    return [
        frame.rgb.copy() for frame in VideoReader(get_resource_path("Sample", "video.mp4")).read_frames(SIZE, 30, 31)
    ]


def create_record(index=0, **changes):
    return replace(FrameRecord(index, index / 30, *SIZE, eye=EYE), **changes)


def draw_caption(rgb, text="DOE JANE 123456", color="white", font_size=18, background=None):
    """Return the captioned image, and which of its pixels are text."""
    image = Image.fromarray(rgb)
    coverage = Image.new("L", SIZE)
    font = ImageFont.load_default(font_size)
    position = (200, 120)
    draw = ImageDraw.Draw(image)
    if background:
        draw.rectangle(draw.textbbox(position, text, font), background)
    draw.text(position, text, color, font)
    ImageDraw.Draw(coverage).text(position, text, 255, font)
    return np.asarray(image), np.asarray(coverage) > 0


def mask_live(images, records):
    masker = FrameMasker()
    return [masker.mask(rgb, record) for rgb, record in zip(images, records, strict=True)]


def mask_stored(images, records):
    frames = [(Frame(record.index, record.time, rgb), record) for rgb, record in zip(images, records, strict=True)]
    return [frame.rgb for frame, _ in mask_video(frames)]


@pytest.fixture(params=[mask_live, mask_stored])
def mask_images(request):
    return request.param


@pytest.mark.parametrize("font_size", [11, 18, 34])
@pytest.mark.parametrize(
    ("color", "background"),
    [("white", None), ("black", None), ("lime", None), ("yellow", None), ("blue", None), ("white", "black")],
)
def test_text_over_the_eye_is_masked(images, color, background, font_size):
    captioned, is_text = draw_caption(images[0], color=color, font_size=font_size, background=background)
    [masked] = mask_stills([(captioned, create_record())])
    assert not masked[is_text].any()
    assert np.array_equal(masked[200:260, 240:400], captioned[200:260, 240:400])


def test_a_running_clock_that_appears_midway_is_masked_from_its_first_frame(images, mask_images):
    captions = {index: draw_caption(images[index], f"2026-03-14 09:41:{index:02d}") for index in range(10, 20)}
    video = [captions[index][0] if index in captions else rgb for index, rgb in enumerate(images)]
    masked = mask_images(video, [create_record(index) for index in range(len(video))])
    assert [index for index, (_, is_text) in captions.items() if masked[index][is_text].any()] == []
    assert np.array_equal(masked[0][PUPIL], video[0][PUPIL])


@pytest.mark.parametrize("is_static", [False, True])
def test_instruments_glints_and_a_still_eye_are_kept(images, mask_images, is_static):
    video = [images[0] if is_static else rgb for rgb in images[:12]]
    masked = mask_images(video, [create_record(index) for index in range(len(video))])
    assert all(
        np.array_equal(after[:, 190:450], before[:, 190:450]) for before, after in zip(video, masked, strict=True)
    )


def test_everything_outside_the_field_and_the_microscope_image_is_black_at_any_frame_size(images):
    rgb = resize_image(images[0], (320, 180))
    original = rgb.copy()
    masked = FrameMasker().mask(rgb, create_record(image_box=(0, 0, 480, 360)))
    assert not masked[:, :46].any()
    assert not masked[:, 240:].any()
    assert masked[90, 50:240].any(axis=1).all()
    assert np.array_equal(rgb, original)


def test_a_tracking_dropout_keeps_the_field_but_a_cut_to_another_scene_does_not(images, mask_images):
    other_scenes = [np.full_like(images[0], 200), np.roll(images[0], (150, 250), (0, 1))]
    video = [*images[:8], *other_scenes]
    records = [create_record(index, eye=EYE if index < 2 else None) for index in range(len(video))]
    assert [bool(rgb.any()) for rgb in mask_images(video, records)] == [True] * 8 + [False] * 2


def test_video_with_no_eye_shows_nothing(images, mask_images):
    assert not np.any(mask_images(images[:2], [create_record(index, eye=None) for index in range(2)]))


def test_a_masked_frame_cannot_be_redrawn_from_the_original(images):
    frame = Frame(0, 0.0, images[0], lambda size: resize_image(images[0], size))
    [(masked, _)] = mask_video([(frame, create_record(eye=None))])
    assert not masked.render_at_size((320, 180)).any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (500, 2), (19, 130), (1080, 1920)])
def test_a_uniform_frame_of_any_shape_has_no_text(shape):
    assert detect_text(np.full((*shape, 3), 90, np.uint8)) == []


def test_no_text_is_detected_in_real_surgery(real_data):
    clips = sorted((real_data / "cataract1k" / "short_clips").glob("*.mp4"))
    assert clips
    assert [clip.name for clip in clips if detect_text(next(VideoReader(clip).read_frames()).rgb)] == []
