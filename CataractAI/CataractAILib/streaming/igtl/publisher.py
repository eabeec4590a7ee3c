"""Publishing of live results over OpenIGTLink, for a mentor's Slicer."""

import json
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from CataractAILib.domain.samples import ImageSample, TextSample
from CataractAILib.masking.masker import FrameMasker
from CataractAILib.records import Alert, FrameRecord
from CataractAILib.streaming.drop_oldest_queue import DropOldestQueue
from CataractAILib.streaming.igtl.address import parse_address
from CataractAILib.streaming.igtl.server import IgtlServer

RECORD_DEVICE = "CataractRecord"
ALERTS_DEVICE = "CataractAlerts"
VIDEO_DEVICE = "CataractVideo"
_MAX_BACKLOG = 8
_CLOSE_TIMEOUT_S = 1.0


@dataclass(frozen=True)
class _PendingResult:
    timestamp: float
    record: FrameRecord
    alerts_json: str
    rgb: np.ndarray | None


class ResultPublisher:
    """Serves records, alerts and masked video on `[HOST:]PORT`. Without a host, only this computer can connect."""

    def __init__(self, address: str | int) -> None:
        self._server = IgtlServer(parse_address(address))
        self.address = str(self._server.address)
        self._queue: DropOldestQueue[_PendingResult] = DropOldestQueue(_MAX_BACKLOG)
        self._sender_thread = threading.Thread(target=self._send_results, daemon=True)
        self._sender_thread.start()

    def publish(self, record: FrameRecord, alerts: Sequence[Alert] = (), rgb: np.ndarray | None = None) -> None:
        """Queue `record`, the active `alerts` and `rgb` for sending. Never blocks, so a slow client misses results."""
        if not self._server.has_clients:
            return
        alerts_json = json.dumps([vars(alert) for alert in alerts if alert.end is None])
        self._queue.put(_PendingResult(time.time(), record, alerts_json, rgb))

    def close(self) -> None:
        """Send the queued results, within a timeout, and disconnect the clients."""
        self._queue.close()
        self._sender_thread.join(_CLOSE_TIMEOUT_S)
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_results(self) -> None:
        masker = FrameMasker()  # Masking runs in this thread, so that it never delays an alert to the trainee.
        while result := self._queue.get():
            if result.rgb is not None:
                self._server.send(ImageSample(VIDEO_DEVICE, result.timestamp, masker.mask(result.rgb, result.record)))
            self._server.send(TextSample(RECORD_DEVICE, result.timestamp, result.record.to_json()))
            self._server.send(TextSample(ALERTS_DEVICE, result.timestamp, result.alerts_json))
