import datetime
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.ipc.protocol import CapturedFrameMetadata, ImportVideosRequest
from CataractAILib.ipc.ring import create_ring
from CataractAILib.ipc.tasks import CancelledError
from CataractAILib.tracking.tips import load_tips

pytestmark = pytest.mark.slow


def test_table_imports_its_good_rows_once_and_names_the_bad(open_module, user, short_video, tmp_path, workspace):
    with av.open(str(short_video)) as source, av.open(str(tmp_path / "Smith.mp4"), "w") as tagged:
        tagged.metadata["title"] = "Patient Smith"
        stream = tagged.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.stream = stream
            tagged.mux(packet)
    (tmp_path / "broken.mp4").write_text("no")
    table = tmp_path / "trials.csv"
    table.write_text("Video;Participant;Date;Start\nSmith.mp4;Bo Chen;31.03.2026;1,5\nbroken.mp4;;;\n")
    open_module("CataractTutor")
    user.open_tab("Review")
    for expected_text in ("Imported 1 trial.", "Already here: Smith."):
        user.trigger_menu_item("Import", "Videos", [table, "No one yet, or as the table says", "Not named"])
        user.wait_for_text(expected_text)
        assert "broken.mp4" in user.get_visible_text()
    (trial,) = workspace.store.trials("bo chen 2026-03-31")
    assert len(workspace.store.trials()) == 1
    assert trial.duration == pytest.approx(VideoReader(short_video).duration - 1.5, abs=0.8)
    stored_bytes = b"".join(path.read_bytes() for path in workspace.store.folder(trial.id).path.iterdir())
    assert not [secret for secret in (b"Smith", b"Chen", bytes(tmp_path)) if secret in stored_bytes]


def test_rejected_table_imports_once_its_encoding_is_named(open_module, user, short_video, tmp_path, workspace):
    shutil.copyfile(short_video, tmp_path / "a.mp4")
    table = tmp_path / "trials.csv"
    table.write_text("Video;Participant;Room\na.mp4;Doğan;3\n", encoding="cp1254")
    labels = ["No one yet, or as the table says", "Not named"]
    open_module("CataractTutor")
    user.open_tab("Review")
    user.trigger_menu_item("Import", "Videos", [table, *labels])
    user.wait_for_text("use Import › A table in another encoding")
    user.trigger_menu_item("Import", "A table in another encoding", [table, "Turkish (Windows-1254)", *labels])
    user.wait_for_text("Imported 1 trial.")
    assert "room" in user.get_visible_text().casefold()
    assert [trainee.name for trainee in workspace.store.trainees()] == ["Doğan"]


def test_panel_lists_duplicate_names_and_every_skipped_file(open_module, user, make_clip, tmp_path):
    for index in range(1, 17):
        (tmp_path / "in" / f"trainee{index}").mkdir(parents=True)
        (tmp_path / "in" / f"trainee{index}" / f"case{index}.xyz").touch()
    for index in (1, 2):
        shutil.copyfile(make_clip(index, index + 0.5), tmp_path / "in" / f"trainee{index}" / "VID0001.mp4")
    open_module("CataractTutor")
    user.open_tab("Review")
    user.trigger_menu_item("Import", "A folder", [tmp_path / "in", "No one yet, or as the table says", "Not named"])
    user.wait_for_text(f"VID0001-2 is {Path('trainee2', 'VID0001.mp4')}")
    assert "skipped case16.xyz" in user.get_visible_text()  # in a window of its own, since the panel has too few lines
    (window,) = [dialog for dialog in find_dialogs() if dialog.windowTitle == "CataractAI" and dialog.visible]
    window.close()


def find_dialogs():
    import slicer

    return slicer.util.mainWindow().findChildren("QDialog")


def test_date_and_trainee_can_be_corrected(open_module, user, tutor, short_video):
    store = tutor.store
    (trial,) = tutor.import_videos(short_video).wait()["trials"].values()
    trainee = store.add_trainee("Bo Chen")
    open_module("CataractTutor")
    user.open_tab("Review")
    user.select_row("No trainee")
    user.trigger_menu_item("This trial", "Change the date", ["last week"])
    user.wait_for_text("The date 'last week' cannot be read")
    user.trigger_menu_item("This trial", "Change the date", ["2024-05-06 14:30"])
    user.wait_for_text("2024-05-06 14:30 | No trainee")
    tutor.correct_trial(trial, trainee="Bo Chen", date=datetime.date(2023, 1, 2)).wait()
    report = store.folder(trial).report_path.read_text("utf-8")
    assert "2023-01-02" in report
    assert trainee.pseudonym in report


def test_cancelled_import_leaves_nothing(tutor, user, make_clip):
    task = tutor.import_videos(make_clip(stride=2))
    with pytest.raises(CancelledError):
        task.wait(lambda progress: "Copying" in progress.text and task.cancel())
    user.wait_until(lambda: not tutor.workspace.engine.is_running(ImportVideosRequest))
    assert tutor.store.trials() == []
    assert not any((tutor.store.root / "trials").iterdir())


def test_trial_that_was_cut_short_is_listed_and_can_be_analyzed(open_module, user, workspace, short_video):
    trial = workspace.store.add_trial(None, None)
    shutil.copyfile(short_video, workspace.store.folder(trial).path / "video.mp4")
    open_module("CataractTutor")
    user.open_tab("Review")
    user.select_row("unfinished")
    user.wait_for_text("Analyse it to recover")
    user.trigger_menu_item("This trial", "Analyse")
    user.wait_until(lambda: "unfinished" not in user.get_visible_text())


def write_scene(path, frames):
    """Write a Perk Tutor-style recording that starts at 100 s, with a tip calibration beside it."""
    import slicer

    def add_node(class_name, name):
        return slicer.mrmlScene.AddNewNodeByClass(class_name, name)

    video = add_node("vtkMRMLSequenceNode", "Recording-Image")
    poses = add_node("vtkMRMLSequenceNode", "Recording-CystotomeToReference")
    for index, frame in enumerate(frames):
        volume = slicer.vtkMRMLVectorVolumeNode()
        transform = slicer.vtkMRMLLinearTransformNode()
        slicer.util.updateVolumeFromArray(volume, frame.rgb[None])
        slicer.util.updateTransformMatrixFromArray(transform, np.eye(4) + np.eye(4, k=3) * (index + 1))
        video.SetDataNodeAtValue(volume, str(100 + frame.time))
        poses.SetDataNodeAtValue(transform, str(100 + frame.time))
    tip = add_node("vtkMRMLLinearTransformNode", "CystotomeTipToCystotome")
    slicer.util.updateTransformMatrixFromArray(tip, np.eye(4) + np.eye(4, k=3) * 50)
    browser = add_node("vtkMRMLSequenceBrowserNode", "Recording")
    browser.SetAndObserveMasterSequenceNodeID(poses.GetID())
    browser.AddSynchronizedSequenceNodeID(video.GetID())
    assert slicer.mrmlScene.WriteToMRB(str(path))


def test_saved_scenes_sequence_imports_with_its_video_poses_and_tip(tutor, short_video, tmp_path):
    import slicer

    frames = list(VideoReader(short_video).read_frames())
    slicer.mrmlScene.Clear(0)
    write_scene(tmp_path / "lab.mrb", frames)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "lab.mrb"), True)
    directory = tutor.store.folder(tutor.import_sequence(slicer.util.getNode("Recording")).wait())
    slicer.mrmlScene.Clear(0)
    copied = list(VideoReader(directory.video_path).read_frames())
    assert [frame.time for frame in copied] == pytest.approx([frame.time for frame in frames], abs=0.002)
    assert np.abs(copied[-1].rgb - frames[-1].rgb.astype(int)).mean() < 3
    tip = load_tips(directory.poses_path)["cystotome"]
    assert (tip.times[0], tip.positions[0, 0], len(tip)) == (0, 51, len(frames))


def test_playing_sequence_can_be_the_live_source(application, short_video, tmp_path):
    import slicer

    from CataractAISlicer.scene.recordings import VolumeSender

    frames = list(VideoReader(short_video).read_frames())[:3]
    write_scene(tmp_path / "lab.mrb", frames)
    browser = slicer.util.getNode("Recording")
    proxy = slicer.util.getFirstNodeByClassByName("vtkMRMLVectorVolumeNode", "Recording-Image")
    with create_ring(CapturedFrameMetadata) as ring:
        sender = VolumeSender(proxy, ring)
        for index in (1, 2, 0):
            browser.SetSelectedItemNumber(index)
            sender.send_if_new()
            sender.send_if_new()
            (sent,) = iter(ring.read_next, None)
            assert (sent.rgb == frames[index].rgb).all()
    slicer.mrmlScene.Clear(0)


def test_sequence_with_no_video_is_rejected(tutor):
    import slicer

    with pytest.raises(InputError, match="has no video"):
        tutor.import_sequence(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")).wait()
