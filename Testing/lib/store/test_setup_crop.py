import pytest

from CataractAILib.errors import InputError
from CataractAILib.store.trial_store import TrialStore


def test_a_crop_is_stored_with_its_setup_and_cleared(tmp_path):
    TrialStore(tmp_path).setups.set_crop("Rig A", [10, 20, 300, 200])
    setups = TrialStore(tmp_path).setups
    assert setups.names() == ["Rig A"]
    assert [setups.get_crop(setup) for setup in ("Rig A", "Rig B", None)] == [(10, 20, 300, 200), None, None]
    setups.set_crop("rig a", None)
    assert setups.get_crop("Rig A") is None


@pytest.mark.parametrize("crop", [(1, 2, 3), (0, 0, 300.5, 200), "0,0,300,200", (-1, 0, 300, 200), (0, 0, 0, 200)])
def test_an_invalid_crop_is_rejected_and_the_stored_one_is_kept(crop, tmp_path):
    setups = TrialStore(tmp_path).setups
    setups.set_crop("Rig A", (10, 20, 300, 200))
    with pytest.raises(InputError, match="Rig A: the crop"):
        setups.set_crop("Rig A", crop)
    assert setups.get_crop("Rig A") == (10, 20, 300, 200)
