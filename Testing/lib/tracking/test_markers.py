import json
import threading

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.domain.poses import compute_rotation_angles_deg
from CataractAILib.domain.samples import ImageSample, PoseSample, StreamError
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.streaming.rig_source import create_rig_source
from CataractAILib.tracking.markers.board import BOARD_SQUARES, SQUARE_MM, calibrate_camera, create_calibration_board
from CataractAILib.tracking.markers.camera_intrinsics import CameraIntrinsics, read_camera_intrinsics
from CataractAILib.tracking.markers.layout import ARUCO_DICTIONARY_NAME, get_aruco_dictionary, read_layout
from CataractAILib.tracking.markers.tracker import MarkerTracker
from CataractAILib.tracking.tips import transform_to_reference

INTRINSICS = CameraIntrinsics(np.array([[700.0, 0, 320], [0, 700, 240], [0, 0, 1]]), np.zeros(5), (640, 480))


def make_pose(tilt_deg, position_mm):
    matrix = np.eye(4)
    matrix[:3, :3] = (Rotation.from_rotvec(tilt_deg, True) * Rotation.from_euler("x", 180, True)).as_matrix()
    matrix[:3, 3] = position_mm
    return matrix


def project_image(image, width_mm, pose):
    """Render a planar image, centered on the pose's origin, through INTRINSICS."""
    mm = width_mm / image.shape[1]
    height, width = image.shape
    to_plane = np.array([[mm, 0, -mm * (width - 1) / 2], [0, -mm, mm * (height - 1) / 2], [0, 0, 1]])
    upscale = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    large = cv2.warpPerspective(
        image, upscale @ INTRINSICS.matrix @ pose[:3, [0, 1, 3]] @ to_plane, (1280, 960), borderValue=255
    )
    return cv2.cvtColor(cv2.resize(large, INTRINSICS.size, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


def render_cystotome_marker(pose):
    return project_image(get_aruco_dictionary(ARUCO_DICTIONARY_NAME).generateImageMarker(4, 160), 20, pose)


def track_visible_tools(tracker, rgb, timestamp=0.0):
    return {pose.device: pose.matrix for pose in tracker.track_frame(rgb, timestamp) if pose.matrix is not None}


@pytest.fixture
def tracker():
    return MarkerTracker(INTRINSICS, read_layout(None))


@pytest.fixture
def aruco(real_data):
    return real_data / "tracking/aruco"


@pytest.fixture
def real_layout(aruco, tmp_path):
    bodies = {name: {"geometry": str(aruco / f"{name.lower()}.txt")} for name in ("Reference", "Pointer")}
    (tmp_path / "markers.json").write_text(json.dumps({"format": 1, "dictionary": "ARUCO_ORIGINAL", "markers": bodies}))
    return tmp_path / "markers.json"


def test_a_marker_is_located_and_the_other_tools_are_hidden(tracker):
    expected_pose = make_pose((30, -20, 50), (15, -10, 200))
    ((name, matrix),) = track_visible_tools(tracker, render_cystotome_marker(expected_pose)).items()
    assert name == "CystotomeToTracker"
    assert matrix[:3, 3] == pytest.approx(expected_pose[:3, 3], abs=2)
    assert compute_rotation_angles_deg(matrix, expected_pose) < 1.5


def test_plus_marker_has_the_same_id_and_orientation(real_data, tracker):
    image = cv2.imread(str(real_data / "tracking/plus/aruco_mip_36h12_00001.png"), cv2.IMREAD_GRAYSCALE)
    expected_pose = make_pose((25, 10, 0), (0, 0, 150))
    assert (
        compute_rotation_angles_deg(
            track_visible_tools(tracker, project_image(image, 25, expected_pose))["ForcepsToTracker"], expected_pose
        )
        < 2
    )


def test_a_second_copy_of_a_marker_hides_the_tool(tracker):
    left, right = (render_cystotome_marker(make_pose((20, 0, 0), (x, 0, 200))) for x in (-40, 40))
    assert track_visible_tools(tracker, np.minimum(left, right)) == {}


@pytest.mark.slow
def test_the_previous_pose_suppresses_flips_of_a_distant_marker(tracker):
    rng = np.random.default_rng(0)
    flips = {"with_history": 0, "without_history": 0}
    for index, distance in enumerate(np.linspace(250, 650, 40)):
        expected_pose = make_pose((18, 0, 20), (0, 0, distance))
        rgb = (0.6 * render_cystotome_marker(expected_pose) + 40 + rng.normal(0, 4, (480, 640, 1))).astype(np.uint8)
        for name, marker_tracker in (
            ("with_history", tracker),
            ("without_history", MarkerTracker(INTRINSICS, read_layout(None))),
        ):
            flips[name] += sum(
                compute_rotation_angles_deg(matrix, expected_pose) > 18
                for matrix in track_visible_tools(marker_tracker, rgb, index / 30).values()
            )
    assert flips["with_history"] == 0 < flips["without_history"]


def test_real_tools_are_tracked_in_every_frame_and_hold_still_on_the_bench(aruco, real_layout, tmp_path, command_json):
    options = ("--camera-calibration", aruco / "calibration.txt", "--markers", real_layout)
    result = command_json("rig", "track", aruco / "multipattern.avi", *options, "--out", tmp_path / "a.igs.mha")
    assert result == {"frames": 10, "seen": {"ReferenceToTracker": 10, "PointerToTracker": 10}}
    pointer = transform_to_reference(read_poses(tmp_path / "a.igs.mha"), "Pointer")
    assert pointer.positions.std(axis=0).max() < 2
    assert compute_rotation_angles_deg(pointer.matrices, pointer.matrices[0]).max() < 3


def test_a_video_without_the_default_markers_is_rejected(aruco, tmp_path, command_json):
    options = ("--camera-calibration", aruco / "calibration.txt", "--out", tmp_path / "a.igs.mha")
    with pytest.raises(InputError, match="none of the markers"):
        command_json("rig", "track", aruco / "output.avi", *options)


def test_a_rig_of_two_cameras_gives_one_video_and_poses(aruco, real_layout):
    samples = []
    clip = str(aruco / "multipattern.avi")
    create_rig_source(
        camera=clip, marker_camera=clip, camera_calibration=aruco / "calibration.txt", marker_layout=real_layout
    ).run(samples.append, threading.Event())
    assert sum(isinstance(sample, ImageSample) for sample in samples) == 10
    assert sum(isinstance(sample, PoseSample) and sample.matrix is not None for sample in samples) == 20


def test_a_calibration_for_another_frame_size_gives_no_poses(real_data):
    samples = []
    clip = str(real_data / "cataract1k/clips/capsulorhexis.mp4")
    stop = threading.Event()
    source = create_rig_source(
        marker_camera=clip, camera_calibration=real_data / "tracking/plus/realsense_gen2_calibration.yml"
    )
    source.run(lambda sample: (samples.append(sample), stop.set()), stop)
    assert samples == [StreamError("wrong_camera", "the marker camera gives 224×224, but was calibrated at 640×480")]


def render_board_views(tilt_deg):
    board = create_calibration_board().generateImage(tuple(80 * count for count in BOARD_SQUARES))
    for index, angle in enumerate(np.linspace(0, 2 * np.pi, 10, endpoint=False)):
        direction = np.array([np.cos(angle), np.sin(angle), 0])
        yield project_image(
            board,
            BOARD_SQUARES[0] * SQUARE_MM,
            make_pose(tilt_deg * direction, 50 * direction + (0, 0, 380 + 8 * index)),
        )


@pytest.mark.slow
def test_a_camera_is_calibrated_from_images_of_the_board(tmp_path, command_json):
    for index, rgb in enumerate(render_board_views(30)):
        cv2.imwrite(str(tmp_path / f"{index}.png"), rgb)
    assert command_json("calibrate", "camera", tmp_path, "--out", tmp_path / "camera.yml")["accepted"]
    intrinsics = read_camera_intrinsics(tmp_path / "camera.yml")
    assert intrinsics.size == INTRINSICS.size
    assert intrinsics.matrix == pytest.approx(INTRINSICS.matrix, abs=4)


@pytest.mark.slow
def test_a_board_that_was_never_tilted_is_rejected():
    fit = calibrate_camera(render_board_views(0), "board")
    assert not fit.accepted
    assert "Tilt it" in fit.reason


@pytest.mark.parametrize("content", ["", "not a calibration", "%YAML:1.0\n---\nimage_width: 640\n"])
def test_a_file_that_is_no_camera_calibration_is_named(tmp_path, content):
    (tmp_path / "camera.yml").write_text(content)
    with pytest.raises(InputError, match=r"camera\.yml: not a camera calibration"):
        read_camera_intrinsics(tmp_path / "camera.yml")
