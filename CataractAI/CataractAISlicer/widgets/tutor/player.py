"""The play, pause, seek and speed controls of a replay."""

import qt

from CataractAILib.domain.formatting import format_duration
from CataractAISlicer.logic.review import Review
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.status_bar import StatusBar

_TICKS_PER_SECOND = 10
_SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0)


class PlayerControls:
    """Controls the `Review` that was last attached."""

    def __init__(self, status_bar: StatusBar) -> None:
        self._status_bar = status_bar
        self._review: Review | None = None
        self._play_button = controls.create_button("Play", self._toggle_playback)
        speeds = [(f"{speed:g}×", speed) for speed in _SPEEDS]
        self._speed_combo_box = controls.ValueComboBox(speeds, self._change_speed)
        self._speed_combo_box.widget.setMinimumContentsLength(3)
        self._speed_combo_box.select(1.0)
        self.slider = qt.QSlider(qt.Qt.Horizontal)
        self.slider.setPageStep(5 * _TICKS_PER_SECOND)
        self.slider.connect("valueChanged(int)", self._seek)
        self._time_label = qt.QLabel()
        self.widget = controls.create_row(
            self._play_button, self.slider, self._time_label, self._speed_combo_box.widget, stretch_index=1
        )

    @property
    def review(self) -> Review | None:
        """The attached review, or None once its view has been closed."""
        return self._review if self._review is not None and self._review.is_open else None

    def attach(self, review: Review) -> None:
        self._review = review
        for player in review.players:
            self._status_bar.monitor_task(player.task, show_progress=False)
        self.refresh()

    def refresh(self) -> None:
        review = self.review
        self.widget.setEnabled(review is not None)
        if review is None:
            return
        self._play_button.setText("Pause" if review.is_playing else "Play")
        self._time_label.setText(f"{format_duration(review.time)} / {format_duration(review.duration)}")
        if not self.slider.sliderDown:
            self.slider.blockSignals(True)
            self.slider.setRange(0, round(review.duration * _TICKS_PER_SECOND))
            self.slider.setValue(round(review.time * _TICKS_PER_SECOND))
            self.slider.blockSignals(False)

    def _toggle_playback(self) -> None:
        if (review := self.review) is not None:
            if review.is_playing:
                review.pause()
            else:
                review.play(self._speed_combo_box.get_selected_value())
            self.refresh()

    def _change_speed(self) -> None:
        if self.review is not None and self.review.is_playing:
            self.review.play(self._speed_combo_box.get_selected_value())

    def _seek(self, ticks: int) -> None:
        if self.review is not None:
            self.review.seek(ticks / _TICKS_PER_SECOND)
