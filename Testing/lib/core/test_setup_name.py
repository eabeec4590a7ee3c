import pytest

from CataractAILib.core.setup_name import is_reserved_setup_name, validate_setup_name
from CataractAILib.errors import InputError


@pytest.mark.parametrize("name", ["simulator", " Simulator ", "SIMULATOR"])
def test_reserved_name_is_accepted_only_for_simulated_data(name):
    validate_setup_name(name, is_simulated=True)
    with pytest.raises(InputError, match=r"a\.mp4: the setup name simulator is reserved"):
        validate_setup_name(name, source="a.mp4")


@pytest.mark.parametrize("name", [None, "", "simulator 2", "Wet lab"])
def test_other_names_are_not_reserved(name):
    assert not is_reserved_setup_name(name)
