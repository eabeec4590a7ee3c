"""A setup's crop is set, shown and cleared in CataractCalibration, and its trials follow."""

import pytest

from CataractAILib.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture
def module(open_module):
    return open_module("CataractCalibration")


def test_dragged_crop_is_stored_reanalyzes_the_trials_and_can_be_cleared(
    workspace, tutor, make_clip, module, user, red_slice_view
):
    (trial,) = tutor.import_videos(make_clip(2, 4, setup=None), None, "Rig A").wait()["trials"].values()
    module.panel.reload()
    user.select_item("Rig A")
    user.open_tab("Microscope image")
    user.wait_for_text("Detected in each video; last 480×270 pixels at 0,0")
    user.click("Show on the newest trial")
    editor = module.panel.crop_tab.editor
    user.wait_until(lambda: editor.view.overlay_state.record is not None)
    editor.handles.node.SetNthControlPointPosition(0, -60, -10, 0)
    editor.handles.node.SetNthControlPointPosition(1, -420, -999, 0)  # below the frame
    assert [field.value for field in module.panel.crop_tab.fields.values()] == [60, 10, 360, 260]
    module.panel.crop_tab.fields["height"].value = 250
    user.wait_until(lambda: editor.view.overlay_state.trails[0][:3:2] == [(60, 10), (420, 260)])
    assert module.logic.get_crop("Rig A") is None

    user.click("Use this crop")
    user.wait_for_text("Cropped to 360×250 pixels at 60,10")
    assert {record.image_box for record in workspace.store.folder(trial).read_records()} == {(60, 10, 420, 260)}

    with pytest.raises(InputError, match=r"200,0,360,250 .* outside the 480×270 frames"):
        module.logic.set_crop("Rig A", (200, 0, 360, 250)).wait()
    assert module.logic.get_crop("Rig A") == (60, 10, 360, 250)

    user.click("Detect automatically")
    user.wait_for_text("Detected in each video; last 480×270")
    assert {record.image_box for record in workspace.store.folder(trial).read_records()} == {None}
