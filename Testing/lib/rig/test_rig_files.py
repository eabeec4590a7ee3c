import re
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from CataractAILib.cli.commands.rig import write_rig_files
from CataractAILib.errors import InputError
from CataractAILib.rig.marker_pdf import draw_board_page, draw_marker_page
from CataractAILib.tracking.markers.board import SQUARE_MM, create_calibration_board
from CataractAILib.tracking.markers.layout import (
    ARUCO_DICTIONARY_NAME,
    create_default_markers,
    get_aruco_dictionary,
    read_layout,
)

pytestmark = pytest.mark.slow

PIXELS_PER_MM = 5


def render_page(page):
    page.set_dpi(25.4 * PIXELS_PER_MM)
    canvas = FigureCanvasAgg(page)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., 0].copy()


@pytest.fixture(scope="module")
def rig_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("rig") / 'R&D "lab"'
    write_rig_files(
        output_directory=output_directory, microscope_index=2, microscope_size="1920x1080", tool_marker_mm=15
    )
    return output_directory


@pytest.mark.parametrize("sizes", [(20, 50), (40, 70)])
def test_every_marker_prints_at_its_stated_size(sizes):
    markers = create_default_markers(*sizes)
    corners, ids, _ = cv2.aruco.ArucoDetector(get_aruco_dictionary(ARUCO_DICTIONARY_NAME)).detectMarkers(
        render_page(draw_marker_page(markers))
    )
    sides = {
        int(marker_id): (np.ptp(item[0], axis=0) + 1) / PIXELS_PER_MM
        for marker_id, item in zip(ids.flat, corners, strict=True)
    }
    assert sides == {marker.id: pytest.approx([marker.size_mm] * 2, abs=0.25) for marker in markers}


def test_the_board_prints_completely_and_to_scale():
    corners = (
        cv2.aruco.CharucoDetector(create_calibration_board())
        .detectBoard(render_page(draw_board_page()))[0]
        .reshape(-1, 2)
    )
    assert len(corners) == 6 * 8
    assert np.ptp(corners, axis=0) / PIXELS_PER_MM == pytest.approx([5 * SQUARE_MM, 7 * SQUARE_MM], abs=0.2)


def test_the_pdf_has_two_pages_that_fit_a4_and_letter(rig_directory):
    boxes = re.findall(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]", (rig_directory / "markers.pdf").read_bytes())
    assert np.array(boxes, float) * 25.4 / 72 == pytest.approx(np.array([[210, 279.4]] * 2))


def test_plus_tracks_the_sheets_markers_and_sends_only_the_microscope(rig_directory):
    root = ElementTree.parse(rig_directory / "PlusDeviceSet.xml").getroot()
    tools = {tool.get("Id"): tool for tool in root.iterfind(".//DataSource[@Type='Tool']")}
    for frame, body in read_layout(rig_directory / "markers.json").bodies.items():
        assert np.ptp(body[int(tools[frame].get("MarkerId"))]) == float(tools[frame].get("MarkerSizeMm"))
    names = [transform.get("Name") for transform in root.iterfind(".//TransformNames/Transform")]
    assert (names, max(map(len, names)) <= 20, len(names)) == ([f"{frame}ToTracker" for frame in tools], True, 7)
    device_by_channel = {
        channel.get("Id"): item for item in root.iter("Device") for channel in item.iter("OutputChannel")
    }
    tracker, microscope = (
        device_by_channel[server.get("OutputChannelId")] for server in root.iter("PlusOpenIGTLinkServer")
    )
    assert (microscope.get("CaptureDeviceId"), microscope.get("FrameSize")) == ("2", "1920 1080")
    assert device_by_channel[tracker.find(".//InputChannel").get("Id")].get("CaptureDeviceId") == "1"
    assert tracker.get("CameraCalibrationFile") == str(rig_directory / "camera.yml")


def test_an_edited_configuration_is_never_overwritten(rig_directory):
    with pytest.raises(InputError, match="already exists"):
        write_rig_files(output_directory=rig_directory)
