"""The rule that only simulated data may use the setup name `simulator`, which the pretrained models cover."""

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.errors import InputError


def is_reserved_setup_name(name: str | None) -> bool:
    """Return whether `name` is `SIMULATOR_SETUP`, ignoring case and surrounding whitespace."""
    return name is not None and name.strip().casefold() == SIMULATOR_SETUP


def validate_setup_name(name: str | None, *, source: object = None, is_simulated: bool = False) -> None:
    """Raise `InputError` if `name` is reserved and the data is not simulated.

    Args:
        name: The setup name that the user gave.
        source: The file or option to name in the error message.
        is_simulated: Whether the data itself states that the simulator produced it.
    """
    if is_reserved_setup_name(name) and not is_simulated:
        prefix = "The" if source is None else f"{source}: the"
        raise InputError(f"{prefix} setup name {SIMULATOR_SETUP} is reserved for the simulator; choose another name")
