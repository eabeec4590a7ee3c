"""`cataractai live` and `cataractai demo`."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli import analysis_options, rig_options
from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, LIMBUS_DIAMETER_MM

app = typer.Typer()

OutputDirectoryOption = Annotated[Path, typer.Option("--out", help="Create the trial's directory in this directory.")]


@app.command("live")
def record_trial(
    *,
    output_directory: OutputDirectoryOption,
    igtl_addresses: rig_options.IgtlOption = None,
    video_device: rig_options.VideoDeviceOption = None,
    camera: rig_options.CameraOption = None,
    marker_camera: rig_options.MarkerCameraOption = None,
    camera_calibration: rig_options.CameraCalibrationOption = None,
    marker_layout: rig_options.MarkerLayoutOption = None,
    duration_s: Annotated[
        float | None, typer.Option("--duration", min=0.1, help="Stop after this many seconds of wall-clock time.")
    ] = None,
    models: analysis_options.ModelsOption = None,
    setup: analysis_options.SetupOption = None,
    participant: analysis_options.ParticipantOption = None,
    guidance: Annotated[
        bool, typer.Option(help="Show steps and alerts. Turn this off for an exam; the trial records the choice.")
    ] = True,
    publish_address: Annotated[
        str | None,
        typer.Option("--publish", metavar="[HOST:]PORT", help="Serve the results over OpenIGTLink at this address."),
    ] = None,
    overlay: analysis_options.OverlayOption = False,
    pixel_forecast: analysis_options.PixelForecastOption = False,
    limbus_diameter_mm: analysis_options.LimbusDiameterOption = LIMBUS_DIAMETER_MM,
    false_alerts_per_minute: analysis_options.FalseAlertsOption = DEFAULT_FALSE_ALERTS_PER_MINUTE,
    crop: analysis_options.CropOption = None,
    target_diameter_mm: analysis_options.TargetDiameterOption = None,
) -> None:
    """Record and guide one trial from PLUS or a camera."""
    from CataractAILib.cli.live_session import run_live_trial
    from CataractAILib.live import LiveResult
    from CataractAILib.pipeline import AnalysisOptions
    from CataractAILib.streaming.igtl.publisher import ResultPublisher
    from CataractAILib.streaming.rig_source import create_rig_source

    options = AnalysisOptions(
        models=models,
        setup=setup,
        participant=participant,
        overlay=overlay,
        pixel_forecast=pixel_forecast,
        limbus_diameter_mm=limbus_diameter_mm,
        false_alerts_per_minute=false_alerts_per_minute,
        crop=analysis_options.parse_crop(crop),
        target_diameter_mm=target_diameter_mm,
    )
    source = create_rig_source(
        igtl_addresses=igtl_addresses,
        video_device=video_device,
        camera=camera,
        marker_camera=marker_camera,
        camera_calibration=camera_calibration,
        marker_layout=marker_layout,
    )
    name = f"{datetime.now():%Y-%m-%d_%H%M%S}"
    with ExitStack() as stack:
        publisher = stack.enter_context(ResultPublisher(publish_address)) if publish_address else None

        def publish_result(result: LiveResult) -> None:
            if publisher is not None:
                publisher.publish(result.record, result.alerts, result.frame.rgb)

        run_live_trial(
            source, output_directory, name, options, duration_s=duration_s, guidance=guidance, publish=publish_result
        )


@app.command("demo")
def run_demo(
    *,
    output_directory: OutputDirectoryOption = Path("cataractai-demo"),
    speed: Annotated[float, typer.Option(min=0.1, help="Play the trial at this multiple of real time.")] = 1.0,
    overlay: analysis_options.OverlayOption = False,
) -> None:
    """Stream the bundled simulated trial as if it were live, and score it."""
    from CataractAILib.cli.live_session import run_live_trial
    from CataractAILib.core.resources import get_resource_path
    from CataractAILib.pipeline import AnalysisOptions
    from CataractAILib.streaming.igtl.receiver import IgtlSource
    from CataractAILib.streaming.igtl.replay import ReplayServer

    with ReplayServer(get_resource_path("Sample"), speed=speed) as server:
        source = IgtlSource([server.address], once=True)
        run_live_trial(source, output_directory, "demo", AnalysisOptions(overlay=overlay))
