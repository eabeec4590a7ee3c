"""Write inputs of any size for the timed commands, from the test video or from a seed. Each writer returns its path."""

import shutil
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from CataractAILib.core.files import write_json
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.tracking.markers.board import create_calibration_board
from CataractAILib.tracking.markers.camera_intrinsics import CameraIntrinsics, write_camera_intrinsics
from CataractAILib.tracking.markers.layout import ARUCO_DICTIONARY_NAME, create_default_markers, get_aruco_dictionary
from CataractAITraining.benchmark.context import FPS, BenchmarkContext
from CataractAITraining.datasets.image_resolver import write_image

_POSE_RATE_HZ = 60
_CAMERA_SIZE = (1280, 720)
_CAMERA_MATRIX = np.array([[1000.0, 0, 640], [0, 1000, 360], [0, 0, 1]])


def write_clip(context: BenchmarkContext, duration_s: float) -> Path:
    """Repeat or truncate the test video to `duration_s`, without re-encoding it."""
    path = context.create_directory() / "repeated.mp4"
    source_duration_s = VideoReader(context.video_path).duration or 0
    with av.open(str(context.video_path)) as source, av.open(str(path), "w") as target:
        target.metadata.update(source.metadata)
        stream = target.add_stream_from_template(source.streams.video[0])
        for repetition in count():
            source.seek(0)
            for packet in source.demux(video=0):
                if packet.pts is None or packet.time_base is None:
                    continue
                packet.pts += round(repetition * source_duration_s / packet.time_base)
                packet.dts = packet.pts
                if packet.pts * packet.time_base >= duration_s:
                    return path
                packet.stream = stream
                target.mux(packet)
    return path


def write_clips(context: BenchmarkContext, clip_count: int) -> Path:
    """Write a directory of one-second videos."""
    directory = context.create_directory()
    clip_path = write_clip(context, 1)
    for index in range(clip_count):
        shutil.copy(clip_path, directory / f"{index}.mp4")
    return directory


def write_images(context: BenchmarkContext, image_count: int) -> Path:
    directory = context.create_directory()
    for index, rgb in enumerate(_iter_frames(context, image_count)):
        write_image(directory / f"{index}.jpg", rgb)
    return directory


def write_sequence_video(context: BenchmarkContext, frame_count: int) -> Path:
    """Write uncompressed frames, as PLUS records them."""
    path = context.create_directory() / "video.igs.mha"
    width, height = VideoReader(context.video_path).size
    header = [
        "ObjectType = Image",
        "NDims = 3",
        f"DimSize = {width} {height} {frame_count}",
        "ElementNumberOfChannels = 3",
        *(f"Seq_Frame{index:04d}_Timestamp = {index / FPS}" for index in range(frame_count)),
        "ElementType = MET_UCHAR",
        "ElementDataFile = LOCAL\n",
    ]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        file.writelines(rgb.tobytes() for rgb in _iter_frames(context, frame_count))
    return path


def write_pose_file(context: BenchmarkContext, duration_s: float) -> Path:
    """Write the poses of six tools that pivot and spin about their tips, and of the reference."""
    path = context.create_directory() / "poses.igs.mha"
    times = np.arange(0, duration_s, 1 / _POSE_RATE_HZ)
    tip_positions = np.random.default_rng(0).normal((0, 0, 300), 0.1, (len(times), 3))
    matrices = np.tile(np.eye(4), (len(times), 1, 1))
    matrices[:, :3, :3] = _compute_oscillating_rotations(times)
    matrices[:, :3, 3] = tip_positions - matrices[:, :3, :3] @ (0, 0, 100)
    track = PoseTrack(times, matrices, np.ones(len(times), bool))
    write_poses(path, {f"{marker.frame}ToTracker": track for marker in create_default_markers()})
    return path


def write_intrinsics(context: BenchmarkContext) -> Path:
    path = context.create_directory() / "camera.yml"
    write_camera_intrinsics(path, CameraIntrinsics(_CAMERA_MATRIX, np.zeros(5), _CAMERA_SIZE))
    return path


def write_marker_video(context: BenchmarkContext, frame_count: int) -> Path:
    dictionary = get_aruco_dictionary(ARUCO_DICTIONARY_NAME)
    markers = [np.pad(dictionary.generateImageMarker(index, 100), 20, constant_values=255) for index in range(6)]
    return _write_planar_target_video(context, np.block([markers[:3], markers[3:]]), frame_count)


def write_board_video(context: BenchmarkContext, frame_count: int) -> Path:
    board = create_calibration_board()
    size = tuple(50 * square_count for square_count in board.getChessboardSize())
    return _write_planar_target_video(context, board.generateImage(size), frame_count)


def write_coco_labels(context: BenchmarkContext, image_count: int) -> Path:
    """Write a directory of images, each labeled with the outlines of a lens and a tool."""
    directory = context.create_directory()
    image_path = next(write_images(context, 1).iterdir())
    width, height = VideoReader(context.video_path).size
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    unit_circle = np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = [unit_circle * radii + (width / 2, height / 2) for radii in ((150, 150), (300, 10))]
    images = []
    annotations = []
    for index in range(image_count):
        shutil.copy(image_path, directory / f"{index}.jpg")
        images.append({"id": index, "file_name": f"{index}.jpg", "width": width, "height": height})
        for category, outline in enumerate(outlines):
            annotations.append({"image_id": index, "category_id": category, "segmentation": [outline.ravel().tolist()]})
    categories = [{"id": 0, "name": "lens"}, {"id": 1, "name": "cystotome"}]
    write_json(directory / "labels.json", {"categories": categories, "images": images, "annotations": annotations})
    return directory


def _iter_frames(context: BenchmarkContext, frame_count: int) -> Iterator[np.ndarray]:
    """Repeat one second from the middle of the test video, where a tool is in use."""
    video = VideoReader(context.video_path)
    frames = islice(video.read_frames(start=(video.duration or 0) / 2), FPS)
    return islice(cycle(frame.rgb for frame in frames), frame_count)


def _compute_oscillating_rotations(times: np.ndarray) -> np.ndarray:
    rotation_vectors = np.column_stack([30 * np.cos(6 * times), 30 * np.sin(7 * times), 40 * np.sin(times)])
    return Rotation.from_rotvec(rotation_vectors, degrees=True).as_matrix()


def _write_planar_target_video(context: BenchmarkContext, target: np.ndarray, frame_count: int) -> Path:
    """Render the grayscale image `target` as it moves in front of the marker camera."""
    path = context.create_directory() / "camera.mp4"
    times = np.arange(frame_count) / FPS
    centering = np.array([[1, 0, -target.shape[1] / 2], [0, 1, -target.shape[0] / 2], [0, 0, 1]])
    with VideoWriter(path, _CAMERA_SIZE) as writer:
        for time, rotation in zip(times.tolist(), _compute_oscillating_rotations(times), strict=True):
            translation = (200 * np.cos(9 * time), 0, 1100)
            homography = _CAMERA_MATRIX @ np.column_stack([rotation[:, :2], translation]) @ centering
            gray = cv2.warpPerspective(target, homography, _CAMERA_SIZE, borderValue=255)
            writer.write(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), time)
    return path
