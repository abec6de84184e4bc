"""`qcade.report`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qcade.agent.environments.factory import EnvSource
from qcade.agent.reports.documents import RENDERERS_BY_SUFFIX
from qcade.agent.reports.results import describe_duplicates, find_runs, group_results, read_results
from qcade.common.errors import ConfigError
from qcade.common.files import expand_path, write_atomically
from qcade.common.quantities import parse_episode_count
from qcade.common.user_code import FunctionSource, resolve_function


def report(
    runs: str | Path | Sequence[str | Path],
    output: str | Path | Sequence[str | Path],
    *,
    episodes: int | str | None = None,
    env: EnvSource | None = None,
    torso: FunctionSource | Sequence[FunctionSource] = (),
    wrapper: FunctionSource | Sequence[FunctionSource] = (),
) -> None:
    """Compare runs in one or more .html, .png or .csv files, which are replaced if they exist.

    Runs with no saved score are evaluated, for which `env`, `torso` and `wrapper` name your own
    code again. Each run takes the torso and the wrapper that have the names it recorded.
    """
    paths = [expand_path(path) for path in _to_list(output)]
    for path in paths:
        if path.suffix.lower() not in RENDERERS_BY_SUFFIX:
            suffixes = ", ".join(RENDERERS_BY_SUFFIX)
            raise ConfigError(f"A report's name must end in {suffixes}; got '{path}'.")
    episode_count = None if episodes is None else parse_episode_count(episodes)
    functions = {
        part: [resolve_function(source, part) for source in _to_list(sources)]
        for part, sources in (("torso", torso), ("wrapper", wrapper))
    }
    results = read_results(
        find_runs(_to_list(runs)),
        episode_count,
        env,
        lambda path: print(f"Evaluating {path}…", file=sys.stderr),
        functions,
    )
    variants = group_results(results)
    for line in describe_duplicates(variants):
        print(line, file=sys.stderr)
    for path in paths:
        write_atomically(path, RENDERERS_BY_SUFFIX[path.suffix.lower()](variants))


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
