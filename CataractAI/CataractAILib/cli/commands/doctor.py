"""`cataractai doctor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli import rig_options
from CataractAILib.cli.analysis_options import ModelsOption
from CataractAILib.cli.json_output import JsonOption, print_result
from CataractAILib.rig.check_result import CheckResult, CheckStatus, DoctorReport

app = typer.Typer()

_STATUS_COLORS: dict[CheckStatus, str] = {"ok": "green", "warning": "yellow", "failed": "red"}


@app.command("doctor")
def check_rig(
    *,
    igtl_addresses: rig_options.IgtlOption = None,
    video_device: rig_options.VideoDeviceOption = None,
    camera: rig_options.CameraOption = None,
    marker_camera: rig_options.MarkerCameraOption = None,
    camera_calibration: rig_options.CameraCalibrationOption = None,
    marker_layout: rig_options.MarkerLayoutOption = None,
    models: ModelsOption = None,
    setup: rig_options.CalibrationSetupOption = None,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Check the disk of this directory, where trials will be recorded.")
    ] = Path(),
    duration_s: Annotated[
        float, typer.Option("--seconds", min=0.1, max=600, help="Receive from the rig for this many seconds.")
    ] = 3,
    as_json: JsonOption = False,
) -> None:
    """Check a rig's models, speed, disk and devices before a trial. The exit status is 1 if a trial would fail."""
    from CataractAILib.rig.computer_checks import check_disk, check_models, check_speed
    from CataractAILib.rig.device_checks import check_devices, collect_stream_statistics
    from CataractAILib.streaming.rig_source import create_rig_source
    from CataractAILib.tracking.calibration_store import CalibrationStore

    if igtl_addresses or camera or marker_camera:
        source = create_rig_source(
            igtl_addresses=igtl_addresses,
            video_device=video_device,
            camera=camera,
            marker_camera=marker_camera,
            camera_calibration=camera_calibration,
            marker_layout=marker_layout,
        )
        statistics = collect_stream_statistics(source, duration_s)
        device_results = list(check_devices(statistics, CalibrationStore().load(setup)))
    else:
        device_results = [CheckResult("warning", "devices", "not checked; give --igtl HOST:PORT or --camera NUMBER")]
    computer_results = [*check_models(models, setup), *check_speed(models), check_disk(output_directory)]
    report = DoctorReport(computer_results + device_results)
    if as_json:
        print_result(asdict(report), as_json)
    else:
        _print_table(report.findings)
    if not report.ready:
        raise typer.Exit(1)


def _print_table(results: list[CheckResult]) -> None:
    subject_width = max(len(result.subject) for result in results)
    for result in results:
        status = typer.style(f"{result.status:7}", _STATUS_COLORS[result.status])
        typer.echo(f"{status}  {result.subject:{subject_width}}  {result.detail}")
