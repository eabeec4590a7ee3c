import numpy as np
import pytest

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.formats.sequence.sequence_file import write_poses


@pytest.fixture(scope="session")
def make_track():
    """Build a track from positions and optional SciPy rotations."""

    def make(positions, rotations=None, hz=30.0, start=0.0):
        matrices = np.tile(np.eye(4), (len(positions), 1, 1))
        matrices[:, :3, 3] = positions
        if rotations is not None:
            matrices[:, :3, :3] = rotations.as_matrix()
        return PoseTrack(start + np.arange(len(matrices)) / hz, matrices, np.ones(len(matrices), bool))

    return make


@pytest.fixture
def save_poses(tmp_path):
    def save(**tracks):
        write_poses(tmp_path / "poses.igs.mha", tracks)
        return tmp_path / "poses.igs.mha"

    return save
