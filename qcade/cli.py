"""The `qcade` command. Each command imports what it needs, so that `--help` is instant."""

import os
import signal
import sys
from collections.abc import Callable

from cyclopts import App, Parameter

from qcade.commands.demo import demo
from qcade.commands.doctor import doctor
from qcade.commands.eval import eval_
from qcade.commands.export import export
from qcade.commands.import_ import import_
from qcade.commands.list import list_
from qcade.commands.messages import translate_parameters
from qcade.commands.record import record
from qcade.commands.report import report
from qcade.commands.resume import resume
from qcade.commands.sweep import sweep
from qcade.commands.train import train
from qcade.commands.watch import watch
from qcade.common.errors import QcadeError


def _get_version() -> str:
    from importlib.metadata import version

    return version("qcade")


app = App(
    name="qcade",
    help="Train a DQN on Atari in minutes, and see what it thinks.",
    version=_get_version,
    default_parameter=Parameter(negative_iterable=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
commands: list[Callable[..., None]]
commands = [
    demo,
    train,
    resume,
    eval_,
    watch,
    record,
    sweep,
    report,
    import_,
    export,
    list_,
    doctor,
]
for index, command in enumerate(commands):
    app.command(command, sort_key=index)


def main() -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    # A Windows pipe can't encode ε, and an encoding error must not end a run.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (QcadeError, OSError) as error:
        sys.exit(f"qcade: {translate_parameters(str(error))}")
    except MemoryError:
        sys.exit("qcade: Out of memory.")
    except KeyboardInterrupt as interrupt:
        print(translate_parameters(str(interrupt)) or "Stopped.", file=sys.stderr)
        sys.exit(128 + getattr(interrupt, "signal_number", signal.SIGINT))
