import json
import subprocess
import sys
from typing import get_args

import pytest

from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import Role, validate_manifest
from CataractAILib.inference.models import MANIFEST_FILE, find_model, require_model

ROLES = get_args(Role.__value__)


def write_manifest(directory, role, overrides):
    manifest = require_model(role).manifest | overrides
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest))
    return manifest


@pytest.mark.parametrize("role", ROLES)
def test_pretrained_manifest_is_valid_and_loads_with_undeclared_keys(role, tmp_path):
    expected = write_manifest(tmp_path, role, {"comment": {"site": [1, 2.0]}})
    assert json.dumps(find_model(role, tmp_path).manifest) == json.dumps(expected)


@pytest.mark.parametrize(
    ("role", "overrides", "cause"),
    [
        ("forecaster", {"setups": "lab"}, "setups is 'lab'"),
        ("score", {"metric_version": "2"}, "metric_version is '2'"),
        ("perception", {"preprocessing": {}}, "no preprocessing.pixels"),
        ("perception", {"kind": "yolo"}, "no preprocessing.long_side"),
        ("pixel_forecaster", {"settings": {"image_size": None}}, "settings.image_size is None"),
    ],
)
def test_invalid_manifest_error_is_one_line_that_names_the_key(role, overrides, cause, tmp_path):
    write_manifest(tmp_path, role, overrides)
    with pytest.raises(InputError, match=rf"manifest\.json: damaged \({cause}") as error:
        find_model(role, tmp_path)
    assert "\n" not in str(error.value)


def test_unknown_role_is_rejected(tmp_path):
    with pytest.raises(InputError, match="role is 'tracker'"):
        validate_manifest(write_manifest(tmp_path, "score", {"role": "tracker"}), tmp_path / MANIFEST_FILE)


@pytest.mark.slow
def test_opening_a_model_or_finding_a_pretrained_one_does_not_import_pydantic():
    script = """if True:
        import sys
        from CataractAILib.inference.models import open_model, require_model
        open_model(require_model("score").directory)
        sys.exit("pydantic" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
