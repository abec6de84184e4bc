"""Commands printed for the user to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def format_command(arguments: Iterable[object]) -> str:
    """Join `arguments` into one command line, quoted for this platform's shell."""
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(argument)) for argument in arguments)


def _quote_for_windows(argument: str) -> str:
    # subprocess.list2cmdline leaves operators such as & and ; unquoted.
    if re.fullmatch(r"[\w.:/\\=+-]+", argument):
        return argument
    # Backslashes are doubled only before a double quote, the closing one included.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", argument).replace('"', '""') + '"'
