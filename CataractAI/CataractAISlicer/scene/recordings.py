"""Read video and tool poses from the scene: from a volume node as it changes, or from a sequence browser."""

import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from CataractAILib.domain.transform_names import REFERENCE, find_tool_for_frame, split_transform_name
from CataractAILib.errors import InputError
from CataractAILib.formats.pixel_conversion import convert_to_rgb
from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import FrameRing
from CataractAISlicer.scene.nodes import list_linear_transforms
from CataractAISlicer.scene.tools import STATUS_ATTRIBUTE

_SECONDS_PER_INDEX_UNIT = {"s": 1.0, "ms": 1e-3}


def read_volume_frame(volume: Any) -> np.ndarray:
    """Return the single slice of a volume node as an RGB image."""
    if not _decode_frame(volume):
        raise InputError(
            f"{volume.GetName()} holds {volume.GetCodecFourCC()} video that Slicer cannot decode: the codec is not "
            "installed (the SlicerIGSIO extension has VP9), or the key frame is missing."
        )
    image = volume.GetImageData()
    if image is None or image.GetDimensions()[2] != 1:
        raise InputError(f"{volume.GetName()} holds no video frame: it is empty, or has more than one slice.")
    width, height, _ = image.GetDimensions()
    pixels = vtk_to_numpy(image.GetPointData().GetScalars())  # `arrayFromVolume` rejects streaming volume nodes
    return convert_to_rgb(pixels.reshape(height, width, -1))


def read_pose(transform: Any) -> np.ndarray:
    """Return a transform node's matrix or, if its status is not OK, the identity, which is never a measurement."""
    if transform.GetAttribute(STATUS_ATTRIBUTE) not in (None, "OK"):
        return np.eye(4)
    return slicer.util.arrayFromTransformMatrix(transform)


def list_tool_transforms() -> list[Any]:
    """Return the user's transform nodes that are named after a tool, its tip or the reference."""
    return [node for node in list_linear_transforms() if _is_tool_transform(node.GetName())]


class VolumeSender:
    """Sends each new frame of a volume node to the engine, with the tool poses that have changed."""

    def __init__(self, volume: Any, ring: FrameRing[CapturedFrameMetadata]) -> None:
        self._volume = volume
        self._ring = ring
        self._transforms = list_tool_transforms()
        self._last_poses: dict[str, list[list[float]]] = {}
        self._last_modified_time = self._get_modified_time()

    def send_if_new(self) -> None:
        """Poll the volume. An observer would get several events for one frame, some before its pixels are set."""
        modified_time = self._get_modified_time()
        if not modified_time or modified_time == self._last_modified_time:
            return
        self._last_modified_time = modified_time
        if not _decode_frame(self._volume):  # a stream that has lost a frame resumes at its next key frame
            return
        poses = {node.GetName(): read_pose(node).tolist() for node in self._transforms}
        changed_poses = {name: pose for name, pose in poses.items() if self._last_poses.get(name) != pose}
        self._last_poses = poses
        self._ring.write(read_volume_frame(self._volume), CapturedFrameMetadata(time.time(), changed_poses))

    def _get_modified_time(self) -> int:
        frame = _get_compressed_frame(self._volume) or self._volume.GetImageData()
        return 0 if frame is None else frame.GetMTime()


class BrowserRecording:
    """The video of a sequence browser, and its transforms under the names of their proxy nodes."""

    def __init__(self, browser: Any) -> None:
        self._browser = browser
        self._sequences = [
            sequence
            for sequence in slicer.util.getNodesByClass("vtkMRMLSequenceNode")
            if browser.IsSynchronizedSequenceNode(sequence, True) and sequence.GetNumberOfDataNodes()
        ]
        videos = [sequence for sequence in self._sequences if sequence.GetNthDataNode(0).IsA("vtkMRMLVolumeNode")]
        if not videos:
            raise InputError(f"{browser.GetName()} has no video. For poses alone, use `cataractai motion`.")
        if len(videos) > 1 and browser.GetMasterSequenceNode() not in videos:
            raise InputError(f"{browser.GetName()} has several videos. Make the microscope's its master sequence.")
        self._video = videos[0] if len(videos) == 1 else browser.GetMasterSequenceNode()
        self.times = _read_timestamps(self._video)

    def iter_frames(self) -> Iterator[np.ndarray]:
        """Yield the RGB frames. Compressed ones share one decoder node, since each node keeps its decoded image."""
        decoder = slicer.vtkMRMLStreamingVolumeNode()
        decoder.SetName(self._video.GetName())
        for volume in map(self._video.GetNthDataNode, range(len(self.times))):
            if (frame := _get_compressed_frame(volume)) is None:
                yield read_volume_frame(volume)
            else:
                decoder.SetAndObserveFrame(frame)
                yield read_volume_frame(decoder).copy()

    def read_poses(self) -> dict[str, Any]:
        """Return an array for each transform name, with rows of a timestamp and 16 matrix elements.

        A transform that was not recorded, such as a tip's, has a single row.
        """
        rows = {node.GetName(): np.array([[self.times[0], *read_pose(node).flat]]) for node in _list_tip_transforms()}
        for sequence in self._sequences:
            first_node = sequence.GetNthDataNode(0)
            if first_node.IsA("vtkMRMLTransformNode") and first_node.IsLinear():
                transforms = map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))
                poses = [read_pose(transform).ravel() for transform in transforms]
                rows[self._find_transform_name(sequence)] = np.column_stack([_read_timestamps(sequence), poses])
        return rows

    def _find_transform_name(self, sequence: Any) -> str:
        """Return `CystotomeToReference` for a proxy node with a name such as `Recording-CystotomeToReference`."""
        node_name = (self._browser.GetProxyNode(sequence) or sequence).GetName()
        return max(re.findall(r"\w+", node_name), key=lambda word: "To" in word, default=node_name)


def _get_compressed_frame(volume: Any) -> Any:
    """Return the `vtkStreamingVolumeFrame` of `volume`, or None if its image is not compressed."""
    return volume.GetFrame() if volume.IsA("vtkMRMLStreamingVolumeNode") else None


def _decode_frame(volume: Any) -> bool:
    """Return False if `volume` has a compressed frame that fails to decode, which leaves its pixels undefined."""
    return _get_compressed_frame(volume) is None or volume.DecodeFrame()


def _is_tool_transform(name: str) -> bool:
    source_frame = split_transform_name(name)[0]
    return source_frame == REFERENCE or bool(find_tool_for_frame(source_frame.removesuffix("Tip")))


def _list_tip_transforms() -> list[Any]:
    return [node for node in list_tool_transforms() if "TipTo" in node.GetName()]


def _read_timestamps(sequence: Any) -> list[float]:
    unit = sequence.GetIndexUnit()
    if unit not in _SECONDS_PER_INDEX_UNIT or sequence.GetIndexType() != sequence.NumericIndex:
        raise InputError(
            f"{sequence.GetName()} is not indexed by time in seconds: expected a numeric index in 's' or 'ms', "
            f"got a {sequence.GetIndexTypeAsString()} index in {unit!r}."
        )
    index_values = map(sequence.GetNthIndexValue, range(sequence.GetNumberOfDataNodes()))
    return [float(value) * _SECONDS_PER_INDEX_UNIT[unit] for value in index_values]
