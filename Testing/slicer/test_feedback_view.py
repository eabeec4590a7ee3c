import json
from pathlib import Path

STORED_SUMMARY = Path(__file__).parents[1] / "lib" / "fixtures" / "trial-format-1" / "trial.json"


def test_the_view_names_the_routine_ranges_and_hides_advice_from_guide_values(application):
    from CataractAISlicer.widgets.feedback import FeedbackView

    measurement = {"metric": "eye_drift_mm", "title": "Eye drift", "value": 4, "unit": "mm", "range": [1, 2]}
    points = [measurement | {"range_of": name, "text": f"From {name}.", "time": 2} for name in ("guide", "routine")]
    reference = {"source": "A <credit>.", "measurements": [measurement | {"limit": 3, "operation_count": 30}]}
    feedback = {"strengths": [], "practise": points, "reference": reference}
    view = FeedbackView(print)
    view.show(json.loads(STORED_SUMMARY.read_bytes()) | {"feedback": feedback})
    text = view.widget.real.toPlainText()
    assert "From guide." not in text
    assert "From routine." in text
    assert "in routine surgery at one hospital" in text
    assert "far above the middle half of 30 operations" in text
    assert "A <credit>." in text
