"""Selection of one image stream: PLUS may also send its marker camera, which must not enter the trial's video."""

from CataractAILib.domain.samples import ImageSample
from CataractAILib.streaming.igtl.address import Address

_STREAM_TIMEOUT_S = 2.0

type _StreamId = tuple[Address, str]  # server and device name


class VideoStreamSelector:
    """Selects the stream named `device`; by default, the first stream, until it times out and a new one appears."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._selected_stream: _StreamId | None = None
        self._last_arrival_time = 0.0
        self._rejected_streams: set[_StreamId] = set()

    def accepts(self, server: Address, image: ImageSample) -> bool:
        """Return whether `image` belongs to the selected stream. A stream that is rejected once stays rejected."""
        stream = (server, image.device)
        if stream in self._rejected_streams or self._device not in (None, image.device):
            return False
        is_other_stream = self._selected_stream not in (None, stream)
        if is_other_stream and image.arrival_time - self._last_arrival_time < _STREAM_TIMEOUT_S:
            self._rejected_streams.add(stream)
            return False
        self._selected_stream = stream
        self._last_arrival_time = image.arrival_time
        return True
