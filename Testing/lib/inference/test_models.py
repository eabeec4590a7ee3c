import json

import pytest

from CataractAILib.errors import InputError
from CataractAILib.inference.models import MANIFEST_FILE, ensure_no_model, find_model, open_model, save_model

SCORE_DETAILS = {"perception": "starter-0", "metric_version": 1, "steps": [], "sees_completion": True, "results": {}}


def write_model(directory, content=b"{}"):
    directory.mkdir(parents=True)
    (directory / "model.json").write_bytes(content)
    return save_model(directory, "score", "site", ["model.json"], ["lab"], SCORE_DETAILS)


def test_user_model_takes_precedence_and_other_roles_use_the_pretrained_model(tmp_path):
    model = write_model(tmp_path / "mine")
    assert find_model("score", tmp_path) == find_model("score", tmp_path / "mine") == model
    assert find_model("perception", tmp_path) == find_model("perception")


def test_directory_needs_exactly_one_model_per_role(tmp_path):
    with pytest.raises(InputError, match="no model here"):
        find_model("score", tmp_path)
    write_model(tmp_path / "old")
    write_model(tmp_path / "new")
    with pytest.raises(InputError, match="new, old"):
        find_model("score", tmp_path)


def test_id_depends_on_the_weights(tmp_path):
    assert write_model(tmp_path / "a").id == write_model(tmp_path / "b").id != write_model(tmp_path / "c", b"[]").id


def test_unnamed_setup_matches_no_model(tmp_path):
    model = write_model(tmp_path / "mine")
    assert [model.covers_setup(setup) for setup in ("lab", "clinic", None)] == [True, False, False]


def test_damaged_file_is_rejected(tmp_path):
    model = write_model(tmp_path / "mine")
    (model.directory / "model.json").write_bytes(b"{ }")
    with pytest.raises(InputError, match=r"model\.json: missing or damaged"):
        model.read_file("model.json")


def test_newer_format_is_rejected(tmp_path):
    model = write_model(tmp_path / "mine")
    (model.directory / MANIFEST_FILE).write_text(json.dumps(model.manifest | {"format": 99}))
    with pytest.raises(InputError, match=r"manifest\.json: format 99 is from a newer"):
        open_model(model.directory)


def test_existing_model_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="already holds a model"):
        ensure_no_model(write_model(tmp_path / "mine").directory)
