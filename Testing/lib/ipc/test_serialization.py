import json
from pathlib import Path

import pytest

from CataractAILib.ipc import protocol
from CataractAILib.ipc.serialization import decode_message, encode_message

CONTEXT = protocol.RequestContext(store_directory=Path("Zürich"), false_alerts_per_minute=2.0, target_diameter_mm=5.25)
MESSAGES = [
    protocol.StartCall(
        protocol.LiveTrialRequest(trial_id="a", source=protocol.FileSourceSpec(Path("a.mp4")), ring_path=Path("ring")),
        CONTEXT,
    ),
    protocol.StartCall(
        protocol.ImportVideosRequest(input_paths=[Path("a"), Path("b")], trainee=None, setup="A", encoding=None),
        CONTEXT,
    ),
    protocol.StopCall(),
    protocol.AddMarker("two\nlines"),
    protocol.ProgressEvent("Copying"),
    protocol.ResultEvent({"type": "StopCall", "fields": {}}),  # data that resembles an encoded message
]


@pytest.mark.parametrize("message", MESSAGES, ids=lambda message: type(message).__name__)
def test_a_message_round_trips_as_one_line_in_any_key_order(message):
    envelope = protocol.Envelope(1, message)
    line = encode_message(envelope)
    assert "\n" not in line
    assert decode_message(line, protocol.Envelope) == envelope
    assert decode_message(json.dumps(json.loads(line), sort_keys=True), protocol.Envelope) == envelope


def test_a_message_of_another_type_is_rejected():
    with pytest.raises(TypeError, match="expected a message of type Event, got StopCall"):
        decode_message(encode_message(protocol.StopCall()), protocol.Event)
