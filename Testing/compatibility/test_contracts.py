"""The comparisons on which the other compatibility tests rely detect each kind of break."""

import pytest

from Testing.compatibility.contracts import find_data_loss, find_schema_breaks, find_signature_breaks, infer_schema


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda renamed, setup=None, *, replace=False: None, True),
        (lambda trial, setup=None, added=1, replace=False: None, True),
        (lambda trial, renamed=None, *, replace=False: None, False),
        (lambda trial, added=1, setup=None, *, replace=False: None, False),
        (lambda trial, *, setup=None, replace=False: None, False),
        (lambda trial, setup=None, /, *, replace=False: None, False),
        (lambda trial, setup, *, replace=False: None, False),
        (lambda trial, setup=None, *, replace=True: None, False),
        (lambda trial, setup=None, *, added, replace=False: None, False),
    ],
)
def test_signature_comparison(function, is_compatible):
    breaks = find_signature_breaks(lambda trial, /, setup=None, *, replace=False: None, function)
    assert (breaks == []) == is_compatible


@pytest.mark.parametrize(
    ("document", "keeps_schema", "keeps_data"),
    [
        ({"steps": [{"start": 1, "added": 2}], "added": 3}, True, True),
        ({"steps": [{"start": None}]}, True, False),
        ({"steps": [{"start": 1}, {"start": 2.5}]}, True, False),
        ({"steps": [{"start": "1"}]}, False, False),
        ({"steps": [{"renamed": 1}]}, False, False),
        ({"steps": []}, False, False),
    ],
)
def test_schema_and_data_comparison(document, keeps_schema, keeps_data):
    released = {"steps": [{"start": 1}]}
    assert (find_schema_breaks(infer_schema([released]), infer_schema([document])) == []) == keeps_schema
    assert (find_data_loss(released, document) == []) == keeps_data
