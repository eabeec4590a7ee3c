import json
import re

import pytest


def test_proxy_does_what_real_pythonqt_was_seen_to_do(real_data, qt):
    import slicer

    observed = json.loads((real_data.parent / "slicer" / "pythonqt_behaviour.json").read_bytes())

    def create_form():
        widget = qt.QWidget()
        qt.QPushButton(widget).setObjectName("go")
        return widget

    results = {}
    for case in observed["cases"]:
        names = {"qt": qt, "slicer": slicer, "ui": create_form}
        exec(observed["setup"], names)
        try:
            exec(case, names)
            results[case] = "<method>" if callable(names["r"]) else repr(names["r"])
        except Exception as error:
            results[case] = f"!{type(error).__name__}"
    qt.slot_errors.clear()
    assert results == observed["cases"]


def test_what_a_slot_raises_is_kept_for_the_test_to_see(qt):
    button = qt.QPushButton()
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    assert isinstance(qt.slot_errors.pop(), ZeroDivisionError)


def test_property_is_not_a_method(qt):
    with pytest.raises(TypeError, match=re.escape("'str' object is not callable")):
        qt.QPushButton("a").text()
