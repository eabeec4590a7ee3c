"""The `--encoding` option of every command that reads a table."""

from typing import Annotated

import typer

from CataractAILib.core.table_files import validate_encoding

EncodingOption = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        callback=validate_encoding,
        help="Read every CSV table in this encoding, such as cp1252 or cp932. The default is UTF-8.",
    ),
]
