"""The graph code on a CPU, with a graph that replays recorded operators and runs no Python.

It finds values that a capture would freeze. Streams and pinned memory need a real GPU.
"""

from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from toys import Catch, make_trainer, shrink_recipe, spend_budget

from qcade.agent.devices import graphs
from qcade.agent.recipes.catalogue import RECIPES


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.replay_count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "host read in a graph"
        outputs = operator(*args, **kwargs or {})
        if not operator.is_view and operator.namespace == "aten":
            self.calls.append((operator, args, kwargs or {}, outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        if self.replay_count == 1:  # Unlike a real capture, recording has run the operators.
            return
        for operator, args, kwargs, outputs in self.calls:
            results = tree_leaves(operator(*args, **kwargs))
            for output, result in zip(tree_leaves(outputs), results, strict=True):
                if torch.is_tensor(output) and output is not result:
                    output.data.copy_(result)


@contextmanager
def record_graphs(monkeypatch):
    recorded = []

    def make_graph():
        recorded.append(RecordedGraph())
        return recorded[-1]

    with monkeypatch.context() as patch:
        patch.setattr(graphs, "uses_graphs", lambda device: True)
        patch.setattr(torch.cuda, "CUDAGraph", make_graph)
        patch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
        for name in ("device", "stream"):
            patch.setattr(torch.cuda, name, nullcontext)
        for name in ("Stream", "current_stream"):
            patch.setattr(torch.cuda, name, MagicMock)
        yield recorded


@pytest.mark.parametrize("name", RECIPES)
def test_replayed_training_matches_eager(name, monkeypatch):
    """The whole loop, while learning rates decay and the buffer wraps around."""
    # The CPU's own paths use NumPy, which a graph can't record.
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    recipe = shrink_recipe(RECIPES[name].recipe, warmup_frames=100, replay_size=160, decay_share=1)
    optimizer = "adam" if recipe.optimizer == "radam" else recipe.optimizer  # Capturable on a CPU.
    recipe = recipe.with_settings({"env_groups": min(recipe.envs, 2), "optimizer": optimizer})

    def train():
        trainer = make_trainer(Catch, recipe, frames=200)
        graphs.make_capturable(trainer.learner.optimizers, torch.device("cpu"))
        scores, learner = spend_budget(trainer), trainer.learner
        summary = learner.metrics.read_summary(learner.update_count)
        return scores, learner.state_dict(), trainer.buffer.state_dict(), summary[:3]

    expected = train()
    with record_graphs(monkeypatch) as recorded:
        actual = train()
    assert min(graph.replay_count for graph in recorded) > 1
    torch.testing.assert_close(actual, expected)
