"""`qcade train`"""

from pathlib import Path

import qcade
from qcade.commands import options
from qcade.commands.session import open_session
from qcade.common.assignments import parse_env_arguments, split_assignment
from qcade.common.config_file import merge_config_file


def train(
    game: str | None = None,
    /,
    *,
    config: Path | None = None,
    recipe: str | None = None,
    frames: options.Frames = None,
    minutes: float | None = None,
    seed: int | None = None,
    out: Path | None = None,
    sticky: options.Sticky = None,
    overrides: options.SettingOverrides = (),
    observation: str | None = None,
    env_args: options.EnvArguments = (),
    torso: options.Torso = None,
    loss: options.Loss = None,
    exploration: options.Exploration = None,
    wrapper: options.Wrapper = None,
    callbacks: options.Callbacks = (),
    init_from: str | None = None,
    eval_every: options.EvalEvery = None,
    eval_episodes: options.EvalEpisodes = None,
    target_score: options.TargetScore = None,
    watch: bool | None = None,
    device: str | None = None,
    precision: str | None = None,
    threads: options.Threads = None,
    checkpoint_seconds: float | None = None,
) -> None:
    """Train an agent.

    Parameters
    ----------
    game
        An Atari game in any usual spelling, or a Gymnasium id with discrete actions.
    config
        A TOML file with any of these options as top-level keys. The command line overrides it.
    recipe
        The algorithm, by default fast. `qcade list recipes` shows them.
    minutes
        Stop after this long. With no budget given, `fast` trains for 10 minutes.
    seed
        By default 0. On a CPU, a seed and a budget in frames always give the same agent.
    out
        The run directory, which must be new or empty. By default, one under runs/.
    observation
        What an observation's axes mean: auto (the default), image, stack, channels or vector.
    init_from
        Fine-tune this bundled agent, run or model file.
    watch
        Open the viewer, and see the agent learn.
    device
        auto (the default), cpu, cuda, cuda:1 or mps.
    precision
        auto (the default), bf16 or fp32. auto takes bf16 where the hardware accelerates it.
    checkpoint_seconds
        Seconds between checkpoints. By default, 60.
    """
    arguments = dict(locals())
    arguments |= {
        "config": None,
        "settings": dict(map(split_assignment, arguments.pop("overrides"))),
        "env_args": parse_env_arguments(env_args),
        "callbacks": callbacks or None,
    }
    merged = merge_config_file(config, arguments)
    with open_session(merged.pop("watch", False)) as session:
        merged["threads"] = session.choose_threads(merged.get("threads"))
        agent = qcade.train(**merged, on_start=session.on_start)
    print(session.format_summary(agent))
