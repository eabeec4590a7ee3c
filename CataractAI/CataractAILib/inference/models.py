"""Finds, opens and saves models: directories of ONNX and JSON files with a manifest. Nothing is ever unpickled."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from CataractAILib.core.files import ensure_absent, read_versioned_json, write_json
from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import Manifest, Role, validate_manifest

MANIFEST_FILE = "manifest.json"
MODEL_FORMAT = 1


@dataclass(frozen=True)
class Model:
    """A model's directory and its manifest."""

    directory: Path
    manifest: Manifest

    @property
    def id(self) -> str:
        """The name and a digest of the weights, by which a score model identifies the detector it was fitted on."""
        digest = hashlib.sha256("".join(sorted(self.manifest["checksums"].values())).encode())
        return f"{self.manifest['name']}-{digest.hexdigest()[:10]}"

    def get_manifest[RoleManifest: Manifest](self, manifest_type: type[RoleManifest]) -> RoleManifest:
        """Return the manifest, statically typed as `manifest_type`. The caller knows the model's role."""
        return cast(RoleManifest, self.manifest)

    def covers_setup(self, setup: str | None) -> bool:
        """Return whether the model was fitted, checked or calibrated on `setup`. None matches no setup."""
        return setup is not None and setup in self.manifest["setups"]

    def read_file(self, name: str) -> bytes:
        """Return the content of one of the model's files, verified against its checksum."""
        path = self.directory / name
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.manifest["checksums"].get(name):
            raise InputError(f"{path}: missing or damaged (it does not match the model's manifest)")
        return content


def open_model(directory: Path) -> Model:
    """Open the model in `directory`. Only the presence of the common keys is checked, so Slicer can call this."""
    path = directory / MANIFEST_FILE
    manifest = read_versioned_json(path, MODEL_FORMAT)
    if missing_keys := Manifest.__required_keys__ - manifest.keys():
        raise InputError(f"{path}: damaged (no {', '.join(sorted(missing_keys))})")
    return Model(directory, cast(Manifest, manifest))


def find_model(role: Role, directory: Path | None = None) -> Model | None:
    """Return the user's model for `role`, with its manifest validated, or else the pretrained model.

    The pretrained manifests are validated by the tests and not here, which keeps pydantic out of a default start-up.

    Args:
        role: The role to find.
        directory: One model, or a directory of models.
    """
    if directory is not None:
        models = _list_models(directory)
        if not models:
            raise InputError(f"{directory}: no model here (no {MANIFEST_FILE} in it or in its subdirectories)")
        if model := _select_model(models, role, directory):
            validate_manifest(model.manifest, model.directory / MANIFEST_FILE)
            return model
    pretrained_directory = get_resource_path("Models")
    return _select_model(_list_models(pretrained_directory), role, pretrained_directory)


def require_model(role: Role, directory: Path | None = None) -> Model:
    """Return the result of `find_model`, or raise `InputError` if there is none."""
    model = find_model(role, directory)
    if model is None:
        raise InputError(
            f"{get_resource_path('Models')}: the starter {role} model is missing; install CataractAI again"
        )
    return model


def save_model(
    directory: Path, role: Role, name: str, files: Sequence[str], setups: Sequence[str], details: Mapping[str, object]
) -> Model:
    """Write the manifest for `files`, which are already in `directory`. `details` holds the keys of the role."""
    checksums = {file: hashlib.sha256((directory / file).read_bytes()).hexdigest() for file in files}
    manifest = Manifest(format=MODEL_FORMAT, role=role, name=name, setups=list(setups), checksums=checksums)
    write_json(directory / MANIFEST_FILE, {**manifest, **details})
    return open_model(directory)


def ensure_no_model(directory: Path) -> None:
    """Raise `InputError` if `directory` holds a model. Call this before training starts."""
    ensure_absent(directory / MANIFEST_FILE, content="a model")


def _list_models(directory: Path) -> list[Model]:
    paths = [*directory.glob(MANIFEST_FILE), *directory.glob(f"*/{MANIFEST_FILE}")]
    return [open_model(path.parent) for path in sorted(paths)]


def _select_model(models: Sequence[Model], role: Role, directory: Path) -> Model | None:
    matches = [model for model in models if model.manifest["role"] == role]
    if len(matches) > 1:
        names = ", ".join(model.directory.name for model in matches)
        raise InputError(f"{directory}: several {role} models ({names}); keep one")
    return matches[0] if matches else None
