"""Score estimates during a trial, computed in a background thread so that they never delay a frame."""

import threading
from dataclasses import replace

from CataractAILib.domain.summary import ScoreEstimate
from CataractAILib.metrics.trial import measure_records
from CataractAILib.perception.steps import find_step_intervals
from CataractAILib.pipeline import Models
from CataractAILib.records import FrameRecord
from CataractAILib.scoring.estimates import estimate_scores

_SAMPLE_INTERVAL_S = 0.2  # The metrics are unchanged at five frames per second.
_ESTIMATE_INTERVAL_S = 2.0
_MAX_DURATION_S = 900  # After this there are no estimates until the trial ends, which bounds the memory use.
_WITHHELD_RECORD_COUNT = 10  # If every score is withheld, this many records suffice to state the reason.


class ProvisionalScorer:
    """Periodically updates `scores`, by criterion number, from the records so far."""

    def __init__(self, models: Models, setup: str | None) -> None:
        self.scores: dict[str, ScoreEstimate] = {}
        self._models = models
        self._setup = setup
        self._can_score = models.score is not None and models.score.covers_setup(setup)
        self._sampled_records: list[FrameRecord] = []
        self._previous_record: FrameRecord | None = None
        self._last_estimate_time = -_ESTIMATE_INTERVAL_S
        self._worker: threading.Thread | None = None

    def add_record(self, record: FrameRecord) -> None:
        """Add the next record, and start an update if one is due and none is running."""
        if record.time > _MAX_DURATION_S:
            self.scores = {}
            self._sampled_records = []
            return
        self._sample_record(record)
        is_busy = self._worker is not None and self._worker.is_alive()
        if record.time - self._last_estimate_time >= _ESTIMATE_INTERVAL_S and not is_busy:
            self._last_estimate_time = record.time
            records = self._sampled_records[0 if self._can_score else -_WITHHELD_RECORD_COUNT :]
            self._worker = threading.Thread(target=self._update_scores, args=(records,), name="provisional scores")
            self._worker.start()

    def _sample_record(self, record: FrameRecord) -> None:
        """Keep one record per `_SAMPLE_INTERVAL_S`, and those on both sides of a gap so that its length is exact."""
        last_sample = self._sampled_records[-1] if self._sampled_records else None
        previous = self._previous_record
        self._previous_record = record
        if record.gap and previous is not None and last_sample is not None and previous.time > last_sample.time:
            self._sampled_records.append(replace(previous, risk=None, pixel_risk=None))
        is_due = (
            last_sample is None
            or record.time - last_sample.time >= _SAMPLE_INTERVAL_S
            or record.errors_now != last_sample.errors_now
        )
        if is_due or record.gap:
            self._sampled_records.append(replace(record, risk=None, pixel_risk=None))

    def _update_scores(self, records: list[FrameRecord]) -> None:
        observed_steps = {step.name for step in find_step_intervals(records)}
        names_checked = self._models.perception.covers_setup(self._setup)
        measurement = measure_records(records, names_checked=names_checked, is_finished=False)
        scores = estimate_scores(
            self._models.score,
            measurement.metrics,
            self._setup,
            self._models.perception.id,
            observed_steps,
            provisional=True,
            incomplete_reasons=measurement.incomplete.get("reasons"),
        )
        if not self._can_score:  # The measurements cover only the last few records.
            for estimate in scores.values():
                estimate["measurements"] = []
        self.scores = scores
