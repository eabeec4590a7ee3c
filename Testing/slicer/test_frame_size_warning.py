import numpy as np
import pytest

from CataractAILib.domain.samples import ImageSample
from CataractAILib.streaming.igtl.replay import ReplayServer


class FallbackCameraPlayback:
    """What PLUS sends if the capture card lacks 1280×720."""

    metadata_messages = ()

    def iter_samples(self):
        rng = np.random.default_rng(0)
        for index in range(300):
            yield ImageSample("Image_Size1280x720", index / 5, np.full((480, 640, 3), rng.integers(60, 200), np.uint8))


@pytest.mark.slow
def test_the_view_shows_a_wrong_frame_size_while_video_arrives(open_module, user, red_slice_view):
    module = open_module("CataractAI")
    with ReplayServer(FallbackCameraPlayback()) as server:
        user.enter_text(module.panel.source_picker.addresses_edit, server.address)
        user.click("Start")
        user.wait_until(lambda: module.logic.record)
        view = module.logic.workspace.live_session.view
        user.wait_until(lambda: "640×480, not 1280×720" in view.overlay_state.status)
