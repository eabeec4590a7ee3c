"""The import paths, signatures and attributes that the released documentation shows."""

import pkgutil

import pytest

from Testing.compatibility.contracts import find_signature_breaks

SIGNATURES = {
    "CataractAILib.batch:analyze": (
        lambda inputs, out, options=None, *, progress=None, jobs=1, scheduler=None, trials=None: None
    ),
    "CataractAILib.pipeline:AnalysisOptions": (
        lambda *, models=None, setup=None, participant=None, overlay=False, pixel_forecast=False, fps=None,
        limbus_diameter_mm=11.7, false_alerts_per_minute=2, threads=None: None
    ),
    "CataractAILib.live:LiveTrial": (
        lambda source, folder, options, *, on_result=None, guidance=True, progress=None: None
    ),
    "CataractAILib.live:LiveTrial.run": lambda self, /, stop_event=None, duration_s=None: None,
    "CataractAILib.live:LiveTrial.mark": lambda self, /, text: None,
    "CataractAILib.metrics.kinematics:metric": lambda title, unit, better=None, *, kind="average": None,
    "CataractAILib.metrics.trial:trial_metrics": lambda records, tips=..., /: None,
    "CataractAILib.records:Interval": lambda name, start, end: None,
    "CataractAITraining.simulator.cohort:plan_cohort": lambda trials, seed, people=None, steps="all": None,
    "CataractAITraining.simulator.trial:SimulatedTrial": lambda plan, view=...: None,
    "CataractAITraining.simulator.trial:View": lambda look="real", size=(960, 540), fps=30, look_seed=None: None,
}  # fmt: skip


@pytest.mark.parametrize("path", SIGNATURES)
def test_import_path_keeps_its_signature(path):
    assert find_signature_breaks(SIGNATURES[path], pkgutil.resolve_name(path)) == []


def test_simulator_example():
    from CataractAILib.records import FrameRecord, Interval
    from CataractAITraining.simulator.cohort import plan_cohort
    from CataractAITraining.simulator.trial import SimulatedTrial, View

    trial = SimulatedTrial(plan_cohort(10, seed=1)[0], View("wet_lab", (128, 72), fps=10))
    assert {type(error) for error in trial.operation.errors} == {Interval}
    assert isinstance(next(trial.records()), FrameRecord)
    time, pixels = next(trial.frames())
    assert (time, pixels.shape) == (0, (72, 128, 3))


def test_simulator_rates_example():
    from CataractAITraining.simulator.cohort import plan_cohort

    (plan,) = plan_cohort(1, seed=0, steps="capsulorhexis")
    operation = plan.operate()
    assert plan.name == "sim0-p01-t01"
    durations = {interval.name: interval.end - interval.start for interval in operation.steps + operation.errors}
    assert durations["capsulorhexis"] > 0
    assert durations.keys() <= {"capsulorhexis", "smoothness", "red_reflex", "radial_extension", "tear"}
