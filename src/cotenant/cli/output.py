"""Write a command's result to a file, whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(output: str) -> Iterator[BinaryIO]:
    """A file is replaced in one step, once the block has succeeded. `-`, a pipe or a device is written through."""
    if output == "-":
        yield sys.stdout.buffer
        return
    if Path(output).exists() and not Path(output).is_file():
        with Path(output).open("wb") as device:
            yield device
        return
    path = Path(os.path.realpath(output))  # a link stays a link
    draft = path.with_name(f".cotenant-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
