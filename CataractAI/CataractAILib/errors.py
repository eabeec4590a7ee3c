"""The exception for invalid user input, and its formatting."""


class InputError(Exception):
    """The user's input is unusable. The message is one line that names the file and the cause."""


class TextEncodingError(InputError):
    """A text file cannot be decoded. Naming its encoding may help."""


def format_error(error: object) -> str:
    """Return the message of `error`. An `OSError` is formatted like an `InputError`, as "file: cause"."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
