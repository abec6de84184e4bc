"""Output files of commands, which are replaced only with `--force`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from qcade.commands.options import Flag
from qcade.common.errors import FileError
from qcade.common.files import expand_path

Output = Annotated[Path, Parameter(alias="-o")]
Force = Annotated[Flag, Parameter(help="Replace output files that exist.")]


def require_new_outputs(*paths: Path, force: bool) -> None:
    """Raise if any of `paths` is a directory, or exists while `force` is false."""
    for path in paths:
        if expand_path(path).is_dir():
            raise FileError(f"{path} is a directory. Give the name of an output file.")
        if os.path.lexists(expand_path(path)) and not force:
            raise FileError(f"{path} already exists. Choose another name, or pass --force.")
