from dataclasses import replace

import pytest
from distributed import LocalCluster

from CataractAILib.core.tables import parse_numbers, read_table
from CataractAITraining.forecasting.pixels.data.collection import read_collection
from CataractAITraining.forecasting.pixels.study.plan import STUDY_PRESETS, TABLES, StudyPreset, plan_study
from CataractAITraining.forecasting.pixels.study.study import Study

pytestmark = pytest.mark.slow


@pytest.fixture
def create_study(tiny_settings, source_directory, target_directory, workspace):
    def create(protocol, workspace=workspace):
        settings = replace(tiny_settings, snippets_per_epoch=8, evaluation_shift=12)
        preset = StudyPreset(settings, settings, (("test_resnet", 1, 24, ("lstm", "transformer")),), ((1, 6), (3, 6)))
        rows = [row for row in plan_study(preset, protocol) if row.measurement.settings.encoder == "test_resnet"]
        return Study(rows, read_collection(source_directory), read_collection(target_directory), workspace)

    return create


def test_study_resumes_and_fills_every_table(create_study, workspace):
    assert "not run" in create_study("sound").run_tables(["table5"], 1, estimate="skip").read_text()
    (first,) = (workspace.output_directory / "runs").glob("*.json")
    modified_ns = first.stat().st_mtime_ns

    report = create_study("sound").run_tables(list(TABLES), 1, estimate="first").read_text()
    assert first.stat().st_mtime_ns == modified_ns
    assert "not run" not in report
    assert all(f"## {title}:" in report for title in [*(f"Table {n}" for n in range(1, 8)), "Figure 3", "Figure 7"])
    assert len(read_table(workspace.output_directory / "figure7.csv")) == 4 * 5
    table = read_table(workspace.output_directory / "table4.csv")
    assert table["snippets"].nunique() == 1
    single_frame, default = parse_numbers(table, "auc")
    assert parse_numbers(table, "difference").iloc[0] == pytest.approx(single_frame - default, abs=2e-4)


def test_paper_protocol_reports_the_best_of_five_on_the_target(create_study, workspace):
    create_study("paper").run_tables(["table7"], 1, estimate="skip")
    assert len(list((workspace.output_directory / "runs").glob("*.json"))) == 3 * 5
    assert read_table(workspace.output_directory / "table7.csv")["row"].tolist() == [
        "target: frame_order",
        "target: reconstruction",
    ]


def test_full_preset_matches_the_paper():
    rows = plan_study(STUDY_PRESETS["full"], "paper")
    assert [sum(row.table == table for row in rows) for table in ("table3", "table4", "table7")] == [11 * 3 + 1, 9, 2]
    main, transfer = (
        next(row for row in rows if row.table == table).measurement.settings for table in ("table5", "table7")
    )
    assert (main.image_size, main.length, main.stride, main.batch_size, main.epochs) == (600, 10, 3, 32, 10)
    assert (transfer.image_size, transfer.batch_size, transfer.alignment) == (299, 8, "coral")


def test_a_cluster_gives_the_serial_results(create_study, workspace, tmp_path):
    create_study("sound").run_tables(["table4"], 1, estimate="skip")
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with LocalCluster(protocol="tcp", host="127.0.0.1", **options) as cluster:
        cluster_workspace = replace(
            workspace, output_directory=tmp_path / "cluster", scheduler=cluster.scheduler_address
        )
        create_study("sound", cluster_workspace).run_tables(["table4"], 1, estimate="skip")
    serial, clustered = (
        read_table(run_workspace.output_directory / "table4.csv")["auc"].tolist()
        for run_workspace in (workspace, cluster_workspace)
    )
    assert len(serial) == 2
    assert clustered == serial
