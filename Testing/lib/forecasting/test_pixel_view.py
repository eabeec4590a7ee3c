import cv2
import numpy as np
import pytest
from scipy.stats import ks_2samp

from CataractAILib.forecasting.pixel_view import (
    EYE_CROP_MM,
    Cropper,
    View,
    compute_cumulative_histogram,
    normalize_appearance,
)
from CataractAILib.records import Eye, FrameRecord


@pytest.mark.parametrize("decoded_size", [(640, 360), (320, 192)])
def test_the_eye_crop_is_centered_and_to_scale_however_the_frame_was_resized(decoded_size):
    frame = cv2.circle(np.zeros((360, 640, 3), np.uint8), (500, 100), 50, (255, 255, 255), -1)
    cropper = Cropper("eye", 100)
    cropper.update(FrameRecord(0, 0.0, 640, 360, eye=Eye((500, 100), EYE_CROP_MM / 250)))
    rows, columns = np.nonzero(cropper.crop_frame(cv2.resize(frame, decoded_size), 360 / 640)[..., 0] > 127)
    assert [rows.mean(), columns.mean()] == pytest.approx([49.5, 49.5], abs=1)
    assert [np.ptp(rows), np.ptp(columns)] == pytest.approx([40, 40], abs=2)


def test_the_central_crop_ignores_the_eye():
    frame = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    cropper = Cropper("central", 40)
    cropper.update(FrameRecord(0, 0.0, 60, 40, eye=Eye((5, 5), 1.0)))
    assert np.array_equal(cropper.crop_frame(frame, 40 / 60), frame[:, 10:50])


def test_the_mask_blacks_out_what_lies_outside_the_circle():
    masked = normalize_appearance(np.full((100, 100, 3), 200, np.uint8), View())
    assert masked[0, 0].max() == 0
    assert (masked > 0).mean() == pytest.approx(np.pi / 4, abs=0.01)


def test_histogram_matching_gives_each_channel_the_reference_s_distribution():
    rng = np.random.default_rng(0)
    reference = rng.normal([180, 90, 50], 12, (64, 64, 3)).astype(np.uint8)
    view = View(mask=False, histogram=compute_cumulative_histogram([reference]).tolist())
    matched = normalize_appearance(rng.integers(256, size=(64, 64, 3), dtype=np.uint8), view)
    assert ks_2samp(matched.reshape(-1, 3), reference.reshape(-1, 3)).statistic.max() < 0.04
