import re
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from CataractAILib import batch
from CataractAILib.domain.trial_directory import TrialDirectory, list_trial_directories
from CataractAILib.errors import InputError
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.live import LiveTrial
from CataractAILib.live.provisional_scores import ProvisionalScorer
from CataractAILib.pipeline import AnalysisOptions, Models
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.streaming.igtl.replay import ReplayServer

pytestmark = pytest.mark.slow


def run_trial(video, directory, on_result, speed=10, **settings):
    with ReplayServer(video, speed=speed) as server:
        source = IgtlSource([server.address], once=True)
        trial = LiveTrial(
            source,
            TrialDirectory(directory),
            AnalysisOptions(),
            on_result=lambda result: on_result(trial, result),
            **settings,
        )
        return trial.run()


def test_final_results_do_not_depend_on_live_analysis(save_clip, tmp_path, wait_until):
    video = save_clip(tmp_path / "clip.mp4", 26, 32, "simulator")
    results = []

    def stall(trial, result):
        results.append(result)
        wait_until(lambda: trial.acquisition.get_status()["frames"]["received"] == 30)

    def crash(*_):
        raise RuntimeError

    baseline = run_trial(video, tmp_path / "prompt", lambda *_: None)
    slow = run_trial(video, tmp_path / "slow", stall)
    crashed = run_trial(video, tmp_path / "crashed", crash)
    assert results[-1].record.index == 29
    assert results[-1].skipped == slow["live"]["skipped"] > 20
    assert "the recording went on" in (tmp_path / "crashed" / "report.html").read_text(encoding="utf-8")
    analyzed = batch.analyze([tmp_path / "slow"], tmp_path / "out")[0].folder
    for name, summary in (("slow", slow), ("crashed", crashed), ("out/slow", analyzed.summary())):
        assert (tmp_path / name / "frames.jsonl").read_bytes() == (tmp_path / "prompt" / "frames.jsonl").read_bytes()
        assert (summary["frames"], summary["metrics"], summary["scores"]) == (
            30,
            baseline["metrics"],
            baseline["scores"],
        )


def test_results_come_with_their_frames_and_the_trial_keeps_markers_and_guidance(save_clip, tmp_path):
    results = []

    def on_result(trial, result):
        results.append(result)
        if len(results) == 1:
            trial.mark("<b>first grasp</b>")

    summary = run_trial(save_clip(tmp_path / "clip.mp4", 26, 34), tmp_path / "exam", on_result, speed=4, guidance=False)
    assert all(result.frame.index == result.record.index for result in results)
    assert not any(result.calibrated or result.names_checked for result in results)
    estimates = [score for result in results for score in result.scores.values()]
    assert estimates
    assert all(score["score"] is None for score in estimates)
    assert (summary["setup"], summary["live"]["guidance"]) == (None, False)
    assert [marker["text"] for marker in summary["markers"]] == ["<b>first grasp</b>"]
    with pytest.raises(InputError, match="already holds"):
        run_trial(tmp_path / "clip.mp4", tmp_path / "exam", on_result)


def test_the_demo_ends_with_eight_scores_and_the_reports_path(cataractai, tmp_path):
    process = cataractai("demo", "--out", tmp_path, "--speed", 30)
    assert process.returncode == 0, process.stderr
    assert len(re.findall(r"[2-5]  \([2-5] to [2-5]\)", process.stdout)) == 8
    directory = list_trial_directories(tmp_path)[0]
    assert process.stdout.splitlines()[-1].endswith(str(directory.report_path))
    assert directory.summary()["recording"]["frames"]["dropped"] == 0
    assert directory.video_path.exists()
    assert directory.poses_path.exists()


def test_a_killed_trial_is_finished_by_analyze_and_only_the_given_server_was_contacted(
    save_clip, get_contacted_hosts, tmp_path, wait_until
):
    with ReplayServer(save_clip(tmp_path / "clip.mp4"), loop=True, speed=4) as server:
        arguments = ["live", "--igtl", server.address, "--out", tmp_path / "out", "--participant", "P3"]
        with subprocess.Popen([sys.executable, "-m", "CataractAILib", *arguments], stderr=subprocess.DEVNULL) as live:
            try:
                wait_until(lambda: server.frames_sent > 25 and list(tmp_path.glob("out/*/live.json")))
                (directory,) = (tmp_path / "out").iterdir()
                assert "still being recorded" in batch.analyze([directory], tmp_path / "out")[0].error
            finally:
                processes = [*psutil.Process(live.pid).children(), psutil.Process(live.pid)]
                for process in processes:
                    process.kill()
        psutil.wait_procs(processes, timeout=5)
        assert get_contacted_hosts() == {server.address}
    (result,) = batch.analyze([directory], tmp_path / "out")
    summary = result.folder.summary()
    assert (result.folder.path, summary["participant"]) == (directory, "P3")
    assert summary["frames"] > 5
    assert "interrupted" in result.folder.report_path.read_text(encoding="utf-8")


def test_a_camera_gap_is_reported_at_once_and_stored_even_in_an_exam(cataractai, sample_frames, tmp_path):
    frames = [(time - 24, rgb) for time, rgb in sample_frames if 24 <= time < 27 or 31 <= time < 33]
    with VideoWriter(tmp_path / "camera.mkv", frames[0][1].shape[1::-1], fps=5) as writer:
        for frame_time, rgb in frames:
            writer.write(rgb, frame_time)
    process = cataractai("live", "--camera", tmp_path / "camera.mkv", "--out", tmp_path / "out", "--no-guidance")
    assert process.returncode == 0, process.stderr
    assert "Video lost: check the camera" in process.stderr
    assert "0:07  Video lost from 0:02" in process.stderr
    assert list_trial_directories(tmp_path / "out")[0].summary()["gaps"] == [
        {"name": "lost", "start": pytest.approx(2.8, abs=0.01), "end": pytest.approx(7, abs=0.01)}
    ]


def test_live_without_video_reports_the_cause_and_leaves_no_directory(cataractai, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        process = cataractai("live", "--igtl", address, "--out", tmp_path, "--duration", 1)
        with pytest.raises(InputError, match="reserved for the simulator"):
            LiveTrial(IgtlSource([address]), TrialDirectory(tmp_path / "claimed"), AnalysisOptions(setup="simulator"))
    assert process.returncode == 2
    assert "no video arrived" in process.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


def test_estimates_during_a_trial_are_provisional_and_wait_for_their_step(whole_trial, wait_until):
    scorer = ProvisionalScorer(Models.find(AnalysisOptions()), "simulator")
    capsulorhexis = next(step for step in whole_trial.summary()["steps"] if step["name"] == "capsulorhexis")
    for record in whole_trial.read_records():
        if record.time < capsulorhexis["start"]:
            scorer.add_record(record)
            wait_until(lambda: not any(thread.name == "provisional scores" for thread in threading.enumerate()))
    assert scorer.scores["5"]["provisional"]
    assert scorer.scores["5"]["score"] is not None
    assert "has not begun" in scorer.scores["6"]["withheld"]
