import json
from dataclasses import replace

import numpy as np

from CataractAILib.domain.frame import Frame
from CataractAILib.records import Eye, FrameRecord, ToolDetection
from CataractAILib.report.figures import FigureCollector

RGB = np.full((120, 160, 3), 128, np.uint8)
EYE = Eye((80, 60), 0.1)
STEP = {"name": "main_incision", "start": 0.0, "end": 6.0}
SUMMARY = {"forecasts_calibrated": False, "steps": [STEP], "duration": 6.0, "alerts": []}


def create_records(**fields):
    return [FrameRecord(index, index / 10, 160, 120, eye=EYE, step=STEP["name"], **fields) for index in range(60)]


def create_tool(name, distance_mm):
    return ToolDetection(name, (80, 60, 160, 120), (80 + 10 * distance_mm, 60), 0.9)


def collect_figures(tmp_path, records, summary=SUMMARY):
    collector = FigureCollector()
    for record in records:
        collector.add(Frame(record.index, record.time, RGB), record)
    collector.write(tmp_path / "figures.json", summary)
    return json.loads((tmp_path / "figures.json").read_text())


def test_a_step_is_shown_with_its_own_tool_even_if_that_is_brief_and_another_is_nearer(tmp_path):
    records = create_records(tools=(create_tool("viscoelastic_cannula", 1),))
    records[20:24] = [replace(record, tools=(create_tool("keratome_angled", 5.5),)) for record in records[20:24]]
    key_frames = collect_figures(tmp_path, records)["key_frames"]
    assert [frame["time"] for frame in key_frames if frame["caption"] == "Main incision"] == [2.0]


def test_no_key_frame_comes_from_missing_video(tmp_path):
    records = create_records(tools=(create_tool("keratome_angled", 3),), errors_now=("tear",))
    records[:50] = [replace(record, gap="frozen") for record in records[:50]]
    assert {frame["time"] for frame in collect_figures(tmp_path, records)["key_frames"]} == {5.0}


def test_the_forecast_band_is_never_low_during_an_alert(tmp_path):
    records = create_records(risk={"1": {"any": 0.01, "tear": 0.001}})
    summary = SUMMARY | {"alerts": [{"error": "tear", "start": 2.2, "end": 3.7}]}
    bands = collect_figures(tmp_path, records, summary)["bands"]["forecast"]
    assert [tuple(band.values()) for band in bands] == [("low", 0, 2), ("raised", 2, 4), ("low", 4, 6)]
