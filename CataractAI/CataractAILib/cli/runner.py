"""The entry-point code of both programs: command discovery, and the reporting of errors."""

import importlib
import pkgutil
import signal
import sys
from types import ModuleType

import typer

from CataractAILib.errors import InputError, format_error
from CataractAILib.ipc.event_channel import get_event_writer
from CataractAILib.ipc.protocol import INPUT_ERROR_STATUS, FailureEvent, InputErrorEvent

__all__ = ["INPUT_ERROR_STATUS", "build_app", "print_error", "run_app"]

_EXTRA_BY_PACKAGE = {
    **dict.fromkeys(
        ("torch", "torchvision", "timm", "ultralytics", "accelerate", "safetensors", "onnx", "skimage"), "train"
    ),
    **dict.fromkeys(("dask", "distributed"), "cluster"),
    **dict.fromkeys(("openvino", "psutil"), "benchmark"),
}


def build_app(commands: ModuleType, summary: str) -> typer.Typer:
    """Combine the `app` of every module in the package `commands`. A named `app` becomes a command group."""
    app = typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


def print_error(error: object) -> None:
    """Print an input error as one line on stderr, and emit it as an event."""
    message = " ".join(format_error(error).splitlines())
    typer.echo(f"Error: {message}", err=True)
    get_event_writer().write(InputErrorEvent(message))


def run_app(app: typer.Typer) -> None:
    """Run `app` and exit. Bad input gives one line on stderr and `INPUT_ERROR_STATUS`."""
    event_writer = get_event_writer()  # before any subprocess can inherit the channel
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # a pipe on Windows is not UTF-8
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    try:
        app()
    except (InputError, OSError) as error:
        print_error(error)
    except SystemExit as system_exit:
        # Typer prints a usage error itself, and exits while handling it.
        if isinstance(usage_error := system_exit.__context__, typer.TyperException):
            event_writer.write(InputErrorEvent(usage_error.format_message()))
        raise
    except Exception as error:
        if (message := _describe_missing_extra(error)) is None:
            event_writer.write(FailureEvent.from_exception(error))
            raise
        print_error(message)
    sys.exit(INPUT_ERROR_STATUS)


def _describe_missing_extra(error: Exception) -> str | None:
    """Return the installation instruction if `error` is the failed import of an optional dependency."""
    if not isinstance(error, ModuleNotFoundError):
        return None
    extra = _EXTRA_BY_PACKAGE.get(str(error.name).partition(".")[0])
    return extra and f'this needs {error.name}; in the CataractAI folder, run: pip install ".[{extra}]"'
