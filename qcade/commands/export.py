"""`qcade export`"""

import qcade
from qcade.commands.options import Torso
from qcade.commands.outputs import Force, Output, require_new_outputs


def export(agent: str, /, *, output: Output, torso: Torso = None, force: Force = False) -> None:
    """Write an agent as one model file, or as ONNX.

    Parameters
    ----------
    agent
        A bundled agent's name, a run directory or a model file.
    output
        A .safetensors model, or an .onnx graph from a batch of raw observations to Q-values.
    """
    from qcade.agent.interop.exporting import export_agent

    require_new_outputs(output, force=force)
    export_agent(qcade.load(agent, torso=torso), output)
    print(f"Saved {output}")
