import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_sequence

MESSAGE_ELEMENT = '<log TimeStampSec="1" TimeStampNSec="0" type="message" message="Start" />'


def format_transform_element(device, seconds, nanoseconds, x_mm):
    return (
        f'<log TimeStampSec="{seconds}" TimeStampNSec="{nanoseconds}" type="transform" DeviceName="{device}" '
        f'transform="1 0 0 {x_mm} 0 1 0 0 0 0 1 0 0 0 0 1 " />'
    )


def format_buffer(*elements):
    return "\n".join(["<TransformRecorderLog>", *elements, "</TransformRecorderLog>"])


@pytest.fixture
def buffer_path(tmp_path):
    """A buffer that is not in time order, with a message and the identity matrix of a hidden tool."""
    path = tmp_path / "Recording.XML"
    path.write_text(
        format_buffer(
            format_transform_element("CystotomeToReference", 7, 250_000_000, 14),
            format_transform_element("CystotomeToReference", 7, 50_000_000, 10),
            format_transform_element("CystotomeToReference", 7, 150_000_000, 11),
            format_transform_element("ForcepsToReference", 7, 50_000_000, 0),
            MESSAGE_ELEMENT,
        )
    )
    return path


def test_transforms_are_grouped_by_device_and_sorted_by_time(buffer_path):
    sequence = read_sequence(buffer_path)
    track = sequence.poses["CystotomeToReference"]
    assert track.times == pytest.approx([7.05, 7.15, 7.25])
    assert track.positions[:, 0].tolist() == [10, 11, 14]
    assert sequence.poses["ForcepsToReference"].valid.tolist() == [False]
    assert sequence.start == pytest.approx(7.05)


def test_motion_command_measures_a_buffer(buffer_path, command_json):
    result = command_json("motion", buffer_path, "--transform", "CystotomeToReference")
    assert (result["path_length"], result["elapsed_time"]) == pytest.approx((4, 0.2))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("<PlusConfiguration />", "root element is PlusConfiguration"),
        ("<TransformRecorderLog><log", "invalid XML"),
        (format_buffer(MESSAGE_ELEMENT), "holds no transforms"),
        (format_buffer('<log type="transform" />'), "log element 1 has no attribute 'TimeStampSec'"),
        (format_buffer(format_transform_element("A", 0, 0, "1 2")), "log element 1: 17 numbers"),
    ],
)
def test_invalid_buffer_is_rejected_with_the_cause(tmp_path, text, expected_message):
    path = tmp_path / "buffer.xml"
    path.write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_sequence(path)
