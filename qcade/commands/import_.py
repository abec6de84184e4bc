"""`qcade import`"""

from pathlib import Path

from qcade.commands.options import EnvArguments
from qcade.commands.outputs import Force, Output, require_new_outputs
from qcade.common.assignments import parse_env_arguments


def import_(
    file: Path,
    /,
    *,
    game: str,
    output: Output,
    sticky: float | None = None,
    env_args: EnvArguments = (),
    force: Force = False,
) -> None:
    """Turn a Stable-Baselines3 or CleanRL DQN into a qcade model.

    Parameters
    ----------
    file
        A Stable-Baselines3 .zip or the directory that it was extracted to, or the state dict that
        CleanRL's dqn_atari or dqn saves.
    game
        The game that the agent was trained on.
    output
        A .safetensors model, or an .onnx graph.
    sticky
        The probability that an action repeats. By default 0, as in the NoFrameskip-v4 games.
    """
    from qcade.agent.interop.exporting import export_agent
    from qcade.agent.interop.importing import import_agent

    require_new_outputs(output, force=force)
    agent = import_agent(file, game, sticky, parse_env_arguments(env_args))
    if output.suffix.lower() == ".onnx":
        export_agent(agent, output)
    else:
        agent.save(output)
    env_config = agent.env_config
    sticky_text = f", sticky {env_config.sticky:g}" if env_config.kind == "atari" else ""
    print(f"Saved {output}: a {agent.history.recipe_name} agent for {env_config.game}{sticky_text}")
