"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=())]
Device = Annotated[str, Parameter(help="auto, cpu, cuda, cuda:1 or mps.")]
Precision = Annotated[
    str, Parameter(help="auto, bf16 or fp32. auto takes bf16 where the hardware accelerates it.")
]
Threads = Annotated[
    int | None, Parameter(help="The maximum number of CPU cores to use. By default, all.")
]
CheckpointSeconds = Annotated[float, Parameter(help="Seconds between checkpoints.")]
Watch = Annotated[Flag, Parameter(help="Open the viewer, and see the agent learn.")]
CustomEnv = Annotated[
    str | None, Parameter(help="module:Id of your own environment, which allows importing it.")
]
Frames = Annotated[
    str | None, Parameter(help="Stop after this many emulator frames, such as 2M or 500k.")
]
Sticky = Annotated[
    float | None,
    Parameter(help="The probability that an action repeats for another frame. By default, 0.25."),
]
Observation = Annotated[
    str,
    Parameter(
        help="What an observation's axes mean: auto, image, stack, channels or vector. Training "
        "prints what auto assumed."
    ),
]
SettingOverrides = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        show_default=False,
        help="KEY=VALUE, to change one of the recipe's settings. May be repeated.",
    ),
]
EnvArguments = Annotated[
    tuple[str, ...],
    Parameter(
        name="--env-arg",
        show_default=False,
        help="KEY=VALUE for the environment, such as mode=4 or difficulty=1. May be repeated.",
    ),
]
Torso = Annotated[str | None, Parameter(help="module:name of your function that builds the torso.")]
Loss = Annotated[str | None, Parameter(help="module:name of your loss function.")]
Exploration = Annotated[
    str | None, Parameter(help="module:name of your function that selects actions.")
]
Wrapper = Annotated[str | None, Parameter(help="module:name of your environment wrapper.")]
Callbacks = Annotated[
    tuple[str, ...],
    Parameter(
        name="--callback",
        show_default=False,
        help="module:name of a qcade.Callback. May be repeated.",
    ),
]
EvalEvery = Annotated[
    str | None,
    Parameter(
        help="Score greedy episodes after each N frames. best.safetensors then follows them."
    ),
]
EvalEpisodes = Annotated[
    int | None, Parameter(help="Episodes in each of those evaluations. By default, 10.")
]
TargetScore = Annotated[float | None, Parameter(help="Stop once an evaluation reaches this mean.")]
