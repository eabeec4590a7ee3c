"""No caption and no source file name reaches an output that is made to be passed on."""

import base64
import io
import json
import re
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from CataractAILib import batch
from CataractAILib.analysis.stored.exports import export_archive, export_cohort, export_metrics, export_report
from CataractAILib.analysis.stored.imports import import_archive
from CataractAILib.analysis.stored.options import StoreOptions
from CataractAILib.analysis.stored.updates import update_trials
from CataractAILib.analysis.stored.video_import import import_videos
from CataractAILib.analysis.trial_analysis import reanalyze
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.ipc.protocol import DisplayFrameMetadata, ReplayRequest, RequestContext, StartPlayback
from CataractAILib.ipc.ring import create_ring
from CataractAILib.pipeline import AnalysisOptions
from CataractAILib.report.page import write_report
from CataractAILib.server.call import ServerCall
from CataractAILib.server.replay import replay_trial
from CataractAILib.store.grades import Grade
from CataractAILib.store.trial_store import TrialStore

pytestmark = pytest.mark.slow

OPTIONS = StoreOptions()
SOURCE_NAME = "DOE_JANE_MRN123456"
CAPTION_COLOR = (0, 255, 0)  # which no eye, track or panel has


def draw_captions(rgb):
    image = Image.fromarray(rgb)
    for position in ((4, 4), (rgb.shape[1] // 3, rgb.shape[0] // 5)):
        ImageDraw.Draw(image).text(position, "DOE JANE 1950-01-31", CAPTION_COLOR, ImageFont.load_default(16))
    return np.asarray(image)


def has_caption(rgb):
    return bool((rgb[..., 1].astype(int) - rgb[..., ::2].max(axis=2) > 70).any())


def assert_masked(images):
    assert images
    assert not any(map(has_caption, images))
    assert all(rgb.any(axis=2).mean() > 0.25 for rgb in images)


def assert_no_source_name(content):
    assert not re.search(rb"DOE_JANE|MRN123456", content, re.IGNORECASE)


def read_frames(path):
    return [frame.rgb for frame in VideoReader(path).read_frames()]


def decode_image(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def read_report_images(path):
    return [decode_image(text) for text in re.findall(r'jpeg;base64,([^"]+)', path.read_text("utf-8"))]


def ignore_progress(fraction, text):
    pass


@pytest.fixture(scope="module")
def video(sample_frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / f"{SOURCE_NAME}.mp4"
    frames = [(time, rgb) for time, rgb in sample_frames if 30 <= time < 32]
    with VideoWriter(path, frames[0][1].shape[1::-1], fps=5) as writer:
        for time, rgb in frames:
            writer.write(draw_captions(rgb), time - frames[0][0])
    assert all(map(has_caption, read_frames(path)))
    return path


@pytest.fixture(scope="module")
def original_store(video, tmp_path_factory):
    store = TrialStore(tmp_path_factory.mktemp("store"))
    store.add_trainee("Ana")
    import_videos(store, [video], OPTIONS, ignore_progress, trainee="Ana", setup="Rig A")
    [trial] = store.trials()
    store.set_notes(trial.id, f"From {SOURCE_NAME}.mp4; steady hands")
    store.grades.save(Grade(trial.id, "Rater", {"7": 4}, None))
    return store


@pytest.fixture
def store(original_store, tmp_path):
    return TrialStore(shutil.copytree(original_store.root, tmp_path / "store"))


@pytest.fixture
def trial(store):
    return store.folder(store.trials()[0].id)


def store_unmasked_key_frame(trial):
    """Write figures.json and the report as release 0.1.0 did: a square around the eye, with its caption."""
    Image.fromarray(read_frames(trial.video_path)[0][:, 105:375]).resize((360, 360)).save(jpeg := io.BytesIO(), "JPEG")
    figures = json.loads(trial.figures_path.read_text())
    figures["key_frames"] = [{"time": 0.0, "caption": "", "jpeg": base64.b64encode(jpeg.getvalue()).decode()}]
    trial.figures_path.write_text(json.dumps(figures))
    write_report(trial)
    assert has_caption(read_report_images(trial.report_path)[0])
    del figures["masked"]
    trial.figures_path.write_text(json.dumps(figures))


def test_the_report_and_the_overlay_are_masked_while_the_trial_keeps_its_name(video, tmp_path):
    original_bytes = video.read_bytes()
    trial = batch.analyze([video], tmp_path, AnalysisOptions(overlay=True, target_diameter_mm=4.8))[0].folder
    assert trial.name == trial.summary()["name"] == SOURCE_NAME
    assert_masked(read_report_images(trial.report_path))
    assert_masked(read_frames(trial.overlay_path))
    for path in (trial.report_path, trial.figures_path, trial.overlay_path):
        assert_no_source_name(path.read_bytes())
    assert video.read_bytes() == original_bytes
    assert '<circle class="target" r="2.4"/>' in trial.report_path.read_text("utf-8")
    assert "4.8&nbsp;mm across" in trial.report_path.read_text("utf-8")


def test_a_name_typed_in_a_trials_table_is_the_title_of_the_report(video, tmp_path):
    batch.analyze([video], tmp_path / "out", AnalysisOptions())
    for name in ("Week 3", SOURCE_NAME):
        (tmp_path / "trials.csv").write_text(f"trial,video\n{name},{video}\n")
        trial = batch.analyze([tmp_path / "trials.csv"], tmp_path / "out", AnalysisOptions())[0].folder
        assert f"<h1>{name}</h1>" in trial.report_path.read_text("utf-8")


@pytest.mark.parametrize("is_stored_unmasked", [False, True])
def test_exports_of_the_store_are_masked_and_name_no_file(store, trial, tmp_path, is_stored_unmasked):
    if is_stored_unmasked:
        store_unmasked_key_frame(trial)
    original_bytes = trial.video_path.read_bytes()
    (output_directory := tmp_path / "exports").mkdir()
    export_archive(store, "Ana", tmp_path / "ana.zip", OPTIONS, ignore_progress)
    export_report(store, trial.name, output_directory / "report.html")
    export_metrics(store, trial.name, output_directory / "metrics.csv")
    export_cohort(store, output_directory / "cohort.csv")
    with zipfile.ZipFile(tmp_path / "ana.zip") as archive:
        archive.extractall(output_directory)
    for path in filter(lambda path: path.is_file(), output_directory.rglob("*")):
        assert_no_source_name(path.name.encode() + path.read_bytes())
        assert str(tmp_path).encode() not in path.read_bytes()
    packed = output_directory / "trials" / trial.name
    assert_masked(read_frames(packed / "video.mp4"))
    assert_masked(
        [decode_image(frame["jpeg"]) for frame in json.loads((packed / "figures.json").read_text())["key_frames"]]
    )
    assert_masked(read_report_images(output_directory / "report.html"))
    assert "steady hands" in (output_directory / "trainee.json").read_text()
    assert trial.video_path.read_bytes() == original_bytes
    assert [match.id for match in store.trials(search="mrn123456")] == [trial.name]


def test_an_imported_trial_keeps_its_results_and_is_never_measured_from_masked_video(store, trial, tmp_path):
    export_archive(store, "Ana", tmp_path / "ana.zip", OPTIONS, ignore_progress)
    other_store = TrialStore(tmp_path / "other")
    import_archive(other_store, tmp_path / "ana.zip", OPTIONS, ignore_progress)
    imported = other_store.folder(trial.name)
    imported.write_summary(imported.summary() | {"analysis_id": "of other models"})
    update_trials(other_store, [trial.name], OPTIONS, ignore_progress)
    with pytest.raises(InputError, match="masked"):
        reanalyze(imported, AnalysisOptions())
    assert imported.summary()["metrics"] == trial.summary()["metrics"]
    assert imported.records_path.read_bytes() == trial.records_path.read_bytes()
    assert other_store.grades.all() == store.grades.all()
    times = [frame.time for frame in VideoReader(imported.video_path).read_frames()]
    assert times == pytest.approx([record.time for record in imported.read_records()], abs=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_blind_replay_is_masked_even_from_inside_a_tracking_dropout(store, trial, masked):
    records = [replace(record, eye=None) if record.index > 6 else record for record in trial.read_records()]
    trial.records_path.write_text("".join(f"{record.to_json()}\n" for record in records))
    context = RequestContext(store_directory=store.root, false_alerts_per_minute=2.0, target_diameter_mm=5.25)
    call = ServerCall(context, lambda _: call.stop_event.set())  # the only event is the end of the video
    call.inputs.put(StartPlayback(records[-1].time, speed=1.0))
    with create_ring(DisplayFrameMetadata) as ring:
        replay_trial(ReplayRequest(trial_id=trial.name, ring_path=ring.path, masked=masked), call)
        shown = ring.read_next()
        assert json.loads(shown.metadata.record_json)["index"] == records[-1].index
        assert has_caption(shown.rgb) != masked
        assert shown.rgb.any(axis=2).mean() > 0.25


def test_picked_frames_are_masked_and_are_deleted_with_their_trial(store, trial, video, cataractai_train):
    output_directory = store.setups.make_frames_path("Rig A")
    result = cataractai_train("detector", "pick", video, trial.video_path, "--out", output_directory, "--frames", 4)
    assert result.returncode == 0, result.stderr
    for path in filter(lambda path: path.is_file(), output_directory.rglob("*")):
        assert_no_source_name(path.name.encode() + path.read_bytes())
    assert_masked([np.asarray(Image.open(path)) for path in output_directory.glob("images/*")])
    store.delete_trial(trial.name)
    remaining = json.loads((output_directory / "labels.json").read_text())["frames"]
    assert len(remaining) == len(list(output_directory.glob("images/*"))) == 2
    assert len({frame["video"] for frame in remaining}) == 1
