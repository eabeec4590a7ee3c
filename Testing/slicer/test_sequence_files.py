"""Sequence files interoperate with Slicer's own readers and writers."""

import numpy as np
import pytest
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.formats.sequence.sequence_file import read_poses, read_sequence_frames, write_poses


@pytest.fixture
def scene():
    return slicer.vtkMRMLScene()


def create_storage_node(scene, node_class, path):
    node = scene.AddNode(node_class())
    node.SetFileName(str(path))
    return node


@pytest.mark.parametrize("channels", [1, 3])
def test_video_saved_by_slicer_is_read(scene, tmp_path, channels):
    frames_rgb = np.random.default_rng(0).integers(0, 256, (4, 6, 8, channels), np.uint8)
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    path = tmp_path / "Image.seq.nrrd"
    for index, rgb in enumerate(frames_rgb):
        image = vtk.vtkImageData()
        image.SetDimensions(8, 6, 1)
        image.GetPointData().SetScalars(numpy_to_vtk(rgb.reshape(-1, channels), deep=True))
        volume = slicer.vtkMRMLScalarVolumeNode() if channels == 1 else slicer.vtkMRMLVectorVolumeNode()
        volume.SetAndObserveImageData(image)
        sequence.SetDataNodeAtValue(volume, str(10 + index / 4))
    assert create_storage_node(scene, slicer.vtkMRMLVolumeSequenceStorageNode, path).WriteData(sequence)
    frames = list(read_sequence_frames(path))
    assert [frame.time for frame in frames] == [0, 0.25, 0.5, 0.75]
    assert (np.array([frame.rgb for frame in frames]) == frames_rgb).all()


def test_slicer_opens_our_poses_and_a_gap_survives_its_saving_them(scene, tmp_path):
    written_path = tmp_path / "poses.igs.mha"
    resaved_path = tmp_path / "saved.seq.mha"
    matrices = np.tile(np.eye(4), (3, 1, 1))
    matrices[:, 0, 3] = 5, 6, 7
    write_poses(
        written_path, {"CystotomeToTracker": PoseTrack(1.8e9 + np.arange(3) / 2, matrices, np.array([1, 0, 1], bool))}
    )
    sequence = scene.AddNode(slicer.vtkMRMLSequenceNode())
    assert create_storage_node(scene, slicer.vtkMRMLLinearTransformSequenceStorageNode, written_path).ReadData(sequence)
    assert create_storage_node(scene, slicer.vtkMRMLLinearTransformSequenceStorageNode, resaved_path).WriteData(
        sequence
    )
    track = read_poses(resaved_path)["CystotomeToTracker"].select_valid()
    assert (track.times.tolist(), track.positions[:, 0].tolist()) == ([1.8e9, 1.8e9 + 1], [5, 7])
