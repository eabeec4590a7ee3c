import os
import signal
import subprocess
import sys

import pytest

from CataractAILib.core import files
from CataractAILib.errors import InputError


def deny_renames(monkeypatch, count):
    """Fail the first `count` renames, as Windows does while another program has the file open."""
    original_replace = os.replace
    denials = iter(range(count))

    def replace(source, target):
        if next(denials, None) is not None:
            raise PermissionError(13, "Access is denied")
        original_replace(source, target)

    monkeypatch.setattr(os, "replace", replace)


def test_write_retries_while_the_file_is_in_use(tmp_path, monkeypatch):
    deny_renames(monkeypatch, 3)
    files.write_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "new"


def test_failed_write_preserves_the_old_content(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("old")
    deny_renames(monkeypatch, 1000)
    monkeypatch.setattr(files, "_FILE_IN_USE_TIMEOUT_S", 0.05)
    with pytest.raises(PermissionError):
        files.write_text(tmp_path / "a.txt", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_json_syntax_error_names_its_line(tmp_path):
    (tmp_path / "markers.json").write_text('{\n"format": 1\n"markers": {}}')
    with pytest.raises(InputError, match=r"markers\.json: damaged.*line 3"):
        files.read_versioned_json(tmp_path / "markers.json", 1)


@pytest.mark.slow
def test_terminated_command_removes_its_temporary_files(tmp_path):
    script = """if True:
        import pathlib, signal
        from CataractAILib.cli.runner import run_app
        from CataractAILib.core.files import write_atomically
        def command():
            with write_atomically(pathlib.Path("out.txt")) as temporary_path:
                temporary_path.write_text("half")
                signal.raise_signal(signal.SIGTERM)
        run_app(command)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 128 + signal.SIGTERM
    assert not any(tmp_path.iterdir())


def test_ensure_absent_names_the_existing_file_or_its_directory(tmp_path):
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    files.ensure_absent(*paths)
    paths[1].touch()
    with pytest.raises(InputError, match=r"b\.txt: already exists; pass replace=True"):
        files.ensure_absent(*paths, remedy="pass replace=True")
    with pytest.raises(InputError, match=f"{tmp_path.name}: already holds a trial"):
        files.ensure_absent(*paths, content="a trial")


def test_ensure_empty_directory_ignores_hidden_entries_only_on_request(tmp_path):
    files.ensure_empty_directory(tmp_path / "missing")
    (tmp_path / ".DS_Store").touch()
    files.ensure_empty_directory(tmp_path, ignore_hidden=True)
    with pytest.raises(InputError, match="is not empty"):
        files.ensure_empty_directory(tmp_path)
    (tmp_path / "a.txt").touch()
    with pytest.raises(InputError, match="is not empty"):
        files.ensure_empty_directory(tmp_path, ignore_hidden=True)
