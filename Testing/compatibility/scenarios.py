"""Run documented commands on the fixture's inputs, and describe the files and JSON that they produce.

Each scenario takes a copy of the fixture and an output directory, and returns {output name: schema}.
"""

import csv
import json
import os
import socket
import subprocess
import sysconfig
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

import pyigtl

from Testing.compatibility.contracts import infer_schema, read_json, read_json_lines

FIXTURE_ARCHIVE = Path(__file__).with_name("fixtures") / "format_1.tar.xz"
SETUP = "Wet lab"
TIMEOUT_S = 300


def extract_fixture(directory):
    def use_current_time(member, destination):
        return tarfile.data_filter(member, destination).replace(mtime=None, deep=False)

    with tarfile.open(FIXTURE_ARCHIVE) as archive:
        archive.extractall(directory, filter=use_current_time)
    return directory


def build_command(program, *arguments):
    return [os.fspath(Path(sysconfig.get_path("scripts"), program)), *map(str, arguments)]


def run_command(program, *arguments, exit_statuses=(0,)):
    command = build_command(program, *arguments)
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=TIMEOUT_S, check=False)
    assert process.returncode in exit_statuses, process.stderr
    return process


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def describe_files(directory, *names):
    return {name: _describe_file(directory / name) for name in names}


def _describe_file(path):
    """A CSV file's schema is its columns. Any other file that is not JSON only has to exist."""
    assert path.is_file(), f"{path.name} was not written"
    match path.suffix:
        case ".json":
            return infer_schema([read_json(path)])
        case ".jsonl":
            return infer_schema(read_json_lines(path))
        case ".csv":
            with path.open(encoding="utf-8-sig", newline="") as file:
                return infer_schema([dict.fromkeys(next(csv.reader(file)))])
    return {}


def _describe_json_output(*arguments, exit_statuses=(0,)):
    return infer_schema([json.loads(run_command(*arguments, "--json", exit_statuses=exit_statuses).stdout)])


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def start_process(program, *arguments):
    command = build_command(program, *arguments)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serve_trial(trial_directory):
    """Yield the loopback address of `cataractai serve`, once it listens."""
    port = find_free_port()
    with start_process("cataractai", "serve", trial_directory, "--port", port, "--loop") as server:
        server.stderr.readline()
        yield f"127.0.0.1:{port}"


def receive_messages(port, device_names):
    """Return a message from each of the OpenIGTLink devices `device_names`."""
    client = pyigtl.OpenIGTLinkClient("127.0.0.1", port)
    deadline = time.monotonic() + TIMEOUT_S / 5
    messages = {}
    try:
        while missing := set(device_names) - messages.keys():
            assert time.monotonic() < deadline, f"no message from {sorted(missing)}"
            messages |= {message.device_name: message for message in client.get_latest_messages()}
            time.sleep(0.05)
    finally:
        client.stop()
    return {name: messages[name] for name in device_names}


def run_analyze(fixture, out):
    options = ["--participant", "T01", "--overlay", "--pixel-forecast"]
    run_command("cataractai", "analyze", fixture / "inputs/operation", "--out", out, *options)
    names = ["trial.json", "frames.jsonl", "figures.json", "calibrations.json", "report.html", "overlay.mp4"]
    return describe_files(out, "metrics.csv") | describe_files(out / "operation", *names)


def run_live(fixture, out):
    port = find_free_port()
    with serve_trial(fixture / "inputs/operation") as address:
        options = ["--igtl", address, "--out", out, "--participant", "T01", "--publish", port]
        with start_process("cataractai", "live", *options) as live:
            live.stderr.readline()
            messages = receive_messages(port, ["CataractVideo", "CataractRecord", "CataractAlerts"])
            time.sleep(1)
            live.terminate()
            _, stderr = live.communicate(timeout=TIMEOUT_S)
            assert live.returncode == 0, stderr
    (trial_directory,) = (path.parent for path in out.glob("*/trial.json"))
    summary = read_json(trial_directory / "trial.json")
    return describe_files(trial_directory, "recording.json", "live.json", "video.mkv", "poses.igs.mha") | {
        "trial.json": infer_schema([{key: summary[key] for key in ("recording", "live", "markers", "date")}]),
        "message types": infer_schema([{f"{name} {item.message_type}": None for name, item in messages.items()}]),
        "CataractRecord": infer_schema([dict.fromkeys(json.loads(messages["CataractRecord"].string))]),
        "CataractAlerts": {"$": infer_schema([json.loads(messages["CataractAlerts"].string)])["$"]},
    }


def run_serve(fixture, out):
    with serve_trial(fixture / "inputs/operation") as address:
        device_names = ["Setup", "Calibrations", "ReferenceToTracker"]
        messages = receive_messages(int(address.rpartition(":")[2]), device_names)
        doctor = ["cataractai", "doctor", "--igtl", address, "--seconds", 1, "--out", out]
        return {
            "Calibrations": infer_schema([json.loads(messages["Calibrations"].string)]),
            "doctor": _describe_json_output(*doctor, exit_statuses=(0, 1)),
        }


def run_detect(fixture, out):
    process = run_command("cataractai", "detect", fixture / "inputs/frame.jpg")
    return {"stdout": infer_schema([json.loads(process.stdout)])}


def run_tracking(fixture, out):
    inputs = fixture / "inputs"
    motion = ["cataractai", "motion", inputs / "operation", "--transform", "CystotomeToReference"]
    schemas = {"motion": _describe_json_output(*motion)}
    for kind in ("pivot", "spin"):
        options = ["--transform", "CystotomeToTracker", "--setup", "Rig 2", "--save"]
        schemas[kind] = _describe_json_output("cataractai", "calibrate", kind, inputs / f"{kind}.igs.mha", *options)
    saved = Path(os.environ["CATARACTAI_HOME"], "calibrations").rglob("*.json")
    return schemas | {"saved calibration": infer_schema(map(read_json, saved))}


def run_rig(fixture, out):
    run_command("cataractai", "rig", "files", "--out", out)
    camera = ["calibrate", "camera", fixture / "inputs/board", "--out", out / "camera.yml"]
    track = ["rig", "track", fixture / "inputs/markers.mp4", "--camera-calibration", out / "camera.yml"]
    schemas = {
        "calibrate camera": _describe_json_output("cataractai", *camera),
        "rig track": _describe_json_output("cataractai", *track, "--out", out / "poses.igs.mha"),
    }
    return schemas | describe_files(out, "markers.json", "markers.pdf", "PlusDeviceSet.xml", "poses.igs.mha")


def run_simulate(fixture, out):
    options = ["--trials", 1, "--seed", 2, "--steps", "capsulorhexis", "--size", "64x64", "--fps", 1, "--jobs", 1]
    run_command("cataractai-train", "simulate", "--out", out, *options)
    run_command("cataractai-train", "skill", "measure", "--trials", out / "trials.csv", "--out", out / "metrics.csv")
    trial_directory = out / "sim2-p01-t01"
    angles = trial_directory / "angles.csv"
    run_command("cataractai-train", "forecaster", "label-reflex", angles, "--out", out / "reflex.csv")
    names = ["video.mp4", "truth.jsonl", "errors.csv", "angles.csv", "poses.igs.mha", "calibrations.json"]
    tables = describe_files(out, "trials.csv", "scores.csv", "metrics.csv", "reflex.csv")
    return tables | describe_files(trial_directory, *names)


def run_skill(fixture, out):
    tables = ["--metrics", fixture / "inputs/metrics.csv", "--scores", fixture / "inputs/scores.csv"]
    fit = _describe_json_output("cataractai-train", "skill", "fit", *tables, "--out", out / "fit")
    for command in ("evaluate", "study"):
        run_command("cataractai-train", "skill", command, *tables, "--out", out / command)
    study = ["score_distribution.csv", "correlations.csv", "results.csv", "predictions.csv", "comparisons.csv"]
    names = ["fit/manifest.json", "evaluate/results.csv", "evaluate/predictions.csv", "study/report.html"]
    return {"fit": fit} | describe_files(out, *names, *(f"study/{name}" for name in study))


def run_detector(fixture, out):
    detector = ["cataractai-train", "detector"]
    models = ["--models", fixture / "models/starter_perception"]
    clips = sorted(fixture.glob("inputs/clips/*.mp4"))
    run_command(*detector, "pick", *clips, "--frames", 3, "--out", out / "picked", *models)
    labels = find_picked_frames(fixture)
    confirm = ["confirm", labels, "--setup", SETUP, "--out", out / "confirmed"]
    schemas = {
        "evaluate": _describe_json_output(*detector, "evaluate", labels, *models),
        "confirm": _describe_json_output(*detector, *confirm, *models),
    }
    names = ["picked/labels.json", "picked/cvat-classes.json", "picked/cvat-prelabels.xml", "confirmed/manifest.json"]
    return schemas | describe_files(out, *names)


def run_forecast_calibration(fixture, out):
    options = ["--trials", fixture / "inputs/trials.csv", "--setup", "simulator", "--out", out, "--jobs", 1]
    run_command("cataractai-train", "forecaster", "tracks", "calibrate", *options)
    return describe_files(out, "forecast_results.json")


def run_pixel_adaptation(fixture, out):
    run_command(*build_adapt_arguments(fixture, out))
    return describe_files(out, "split.csv", "epochs.csv", "auc.csv", "model/manifest.json", "model/encoder.onnx")


def find_picked_frames(fixture):
    (directory,) = fixture.glob("home/store/setups/*/frames-*")
    return directory


def build_adapt_arguments(fixture, out):
    collection = fixture / "inputs/labelled_videos"
    options = ["--model", fixture / "models/pixel_forecaster", "--source", collection, "--setup", "bench"]
    options += ["--out", out, "--epochs", 2, "--estimate", "skip"]
    return ["cataractai-train", "forecaster", "adapt", collection, *options]


def build_fine_tune_arguments(fixture, out):
    options = ["--models", fixture / "models/starter_perception", "--setup", SETUP, "--steps", 1, "--out", out]
    return ["cataractai-train", "detector", "fine-tune", find_picked_frames(fixture), *options, "--json"]


SCENARIOS = {
    "analyze": run_analyze,
    "live": run_live,
    "serve": run_serve,
    "detect": run_detect,
    "tracking": run_tracking,
    "rig": run_rig,
    "simulate": run_simulate,
    "skill": run_skill,
    "detector": run_detector,
    "forecast_calibration": run_forecast_calibration,
    "pixel_adaptation": run_pixel_adaptation,
}
