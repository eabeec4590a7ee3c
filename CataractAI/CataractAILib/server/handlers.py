"""The handler of each request.

A handler imports its implementation when it is first called, so that a replay never waits for the models' libraries.
"""

from functools import singledispatch
from typing import Any

from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.store_results import ArchiveImportResult, ImportResult, LearningCurveChart, TrialCharts
from CataractAILib.ipc import protocol
from CataractAILib.server.call import ServerCall


@singledispatch
def handle_request(request: protocol.Request[Any], call: ServerCall) -> object:
    """Run the handler that is registered for the type of `request`, and return its result."""
    raise TypeError(f"no handler is registered for {type(request).__name__}")


@handle_request.register
def _handle_live_trial(request: protocol.LiveTrialRequest, call: ServerCall) -> None:
    from CataractAILib.server.live import record_live_trial

    record_live_trial(request, call)


@handle_request.register
def _handle_track_tools(request: protocol.TrackToolsRequest, call: ServerCall) -> None:
    from CataractAILib.server.tracking import track_tools

    track_tools(request, call)


@handle_request.register
def _handle_replay(request: protocol.ReplayRequest, call: ServerCall) -> None:
    from CataractAILib.server.replay import replay_trial

    replay_trial(request, call)


@handle_request.register
def _handle_import_sequence(request: protocol.ImportSequenceRequest, call: ServerCall) -> str:
    from CataractAILib.server.sequence_import import import_sequence

    return import_sequence(request, call)


@handle_request.register
def _handle_update_trials(request: protocol.UpdateTrialsRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.stored.updates import update_trials

    update_trials(call.store, request.trial_ids, call.options, call.report_progress)


@handle_request.register
def _handle_correct_trial(request: protocol.CorrectTrialRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.stored.updates import correct_trial

    correct_trial(call.store, request.trial_id, trainee=request.trainee, date=request.date)


@handle_request.register
def _handle_import_videos(request: protocol.ImportVideosRequest, call: ServerCall) -> ImportResult:
    from CataractAILib.analysis.stored.video_import import import_videos

    return import_videos(
        call.store,
        request.input_paths,
        call.options,
        call.report_progress,
        trainee=request.trainee,
        setup=request.setup,
        encoding=request.encoding,
    )


@handle_request.register
def _handle_import_archive(request: protocol.ImportArchiveRequest, call: ServerCall) -> ArchiveImportResult:
    from CataractAILib.analysis.stored.imports import import_archive

    return import_archive(call.store, request.archive_path, call.options, call.report_progress)


@handle_request.register
def _handle_export_archive(request: protocol.ExportArchiveRequest, call: ServerCall) -> int:
    from CataractAILib.analysis.stored.exports import export_archive

    return export_archive(call.store, request.trainee, request.output_path, call.options, call.report_progress)


@handle_request.register
def _handle_export_report(request: protocol.ExportReportRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.stored.exports import export_report

    export_report(call.store, request.trial_id, request.output_path)


@handle_request.register
def _handle_export_clip(request: protocol.ExportClipRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.clips import export_stored_clip

    export_stored_clip(
        call.store,
        request.trial_id,
        request.output_path,
        ClipSelection(step=request.step, start=request.start, end=request.end, highlights=request.highlights),
        overlay=request.overlay,
        replace=request.replace,
        progress=call.report_progress,
    )


@handle_request.register
def _handle_export_metrics(request: protocol.ExportMetricsRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.stored.exports import export_metrics

    export_metrics(call.store, request.trial_id, request.output_path)


@handle_request.register
def _handle_export_cohort(request: protocol.ExportCohortRequest, call: ServerCall) -> None:
    from CataractAILib.analysis.stored.exports import export_cohort

    export_cohort(call.store, request.output_path, setup=request.setup)


@handle_request.register
def _handle_export_study(request: protocol.ExportStudyRequest, call: ServerCall) -> str:
    from CataractAILib.analysis.stored.exports import export_study

    return export_study(call.store, request.setup, request.output_directory, call.options, call.report_progress)


@handle_request.register
def _handle_export_error_labels(request: protocol.ExportErrorLabelsRequest, call: ServerCall) -> str:
    from CataractAILib.analysis.stored.exports import export_error_labels

    return str(export_error_labels(call.store, request.setup))


@handle_request.register
def _handle_trial_charts(request: protocol.TrialChartsRequest, call: ServerCall) -> TrialCharts:
    from CataractAILib.analysis.stored.charts import build_trial_charts

    return build_trial_charts(call.store, request.trial_id)


@handle_request.register
def _handle_learning_curve(request: protocol.LearningCurveRequest, call: ServerCall) -> LearningCurveChart:
    from CataractAILib.analysis.stored.charts import build_learning_curve

    return build_learning_curve(call.store, request.trainee, setup=request.setup, measure=request.measure)
