"""The named recipes, each written as its differences from a simpler one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from qcade.agent.recipes.recipe import Recipe
from qcade.common.errors import ConfigError, format_suggestion
from qcade.common.quantities import require_type

TEXTBOOK = Recipe()

NATURE = replace(
    TEXTBOOK,
    life_ends_return=True,
    warmup_frames=200_000,
    batch_size=32,
    update_period_frames=16.0,
    target_period_updates=2_500,
    huber=True,
    optimizer="rmsprop",
    learning_rate=2.5e-4,
    # The paper's 0.01 is for a loss summed over the batch, and ours is the mean.
    optimizer_epsilon=0.01 / 32**2,
    envs=4,
)

BASELINE = replace(
    NATURE,
    warmup_frames=400_000,
    epsilon_final=0.01,
    replay_size=100_000,
    target_period_updates=250,
    optimizer="adam",
    learning_rate=1e-4,
    optimizer_epsilon=1e-8,
    max_gradient_norm=10.0,
    envs=16,
)

RAINBOW = replace(
    BASELINE,
    warmup_frames=80_000,
    epsilon_start=0.0,
    epsilon_final=0.0,
    replay_size=1_000_000,
    priority_exponent=0.5,
    n_step=3,
    target_period_updates=2_000,
    double=True,
    hidden=1024,
    dueling=True,
    noisy=True,
    head="categorical",
    learning_rate=6.25e-5,
    optimizer_epsilon=1.5e-4,
)

PQN = replace(
    TEXTBOOK,
    life_ends_return=True,
    envs=128,
    warmup_frames=0,
    epsilon_final=0.001,
    exploration_frames=20_000_000,
    memory="rollout",
    batch_size=128,
    # Two passes over each rollout, in 32 batches each.
    update_period_frames=256.0,
    trace_lambda=0.65,
    he_init=True,
    layer_norm="all",
    optimizer="radam",
    learning_rate=2.5e-4,
    max_gradient_norm=10.0,
)

FAST = replace(
    BASELINE,
    frame_size=48,
    envs=32,
    warmup_frames=32_000,
    exploration_frames=200_000,
    longest_hold=100,
    replay_size=500_000,
    recency_exponent=3.0,
    batch_size=64,
    update_period_frames=128.0,
    n_step=5,
    target_period_updates=16,
    munchausen=True,
    torso="small",
    hidden=256,
    centre_input=True,
    layer_norm="hidden",
    dueling=True,
    optimizer="muon",
    learning_rate=1e-3,
    muon_rate=0.035,
    muon_decay=0.04,
    decay_share=0.8,
    max_gradient_norm=0.0,
)

STRONG = replace(
    RAINBOW,
    life_ends_return=False,
    envs=64,
    warmup_frames=800_000,
    epsilon_start=1.0,
    epsilon_final=0.01,
    exploration_frames=8_000_000,
    priority_exponent=0.2,
    # The authors' code uses the priority exponent for the importance weights too.
    importance_start=0.2,
    importance_final=0.2,
    batch_size=256,
    update_period_frames=256.0,
    gamma=0.997,
    target_period_updates=500,
    double=False,
    munchausen=True,
    torso="impala",
    width=2,
    spectral_norm=True,
    head="quantile",
    atoms=32,
    learning_rate=1e-4,
    optimizer_epsilon=0.005 / 256,
)


@dataclass(frozen=True)
class RecipeEntry:
    recipe: Recipe
    summary: str
    source: str
    departures: tuple[str, ...] = ()
    frames: int | None = None
    """The source's training length, which is the default budget on Atari."""
    vector_settings: Mapping[str, object] = field(default_factory=dict)
    """What changes, beyond the usual, when observations are vectors or grids."""
    scales: bool = False
    """Whether `scale_settings` sizes it to the machine on Atari."""


_STICKY = "Sticky actions are on unless you pass --sticky 0."
_STARTS = "A lost life ends the return, and the episode continues with no forced FIRE."

RECIPES = {
    "textbook": RecipeEntry(
        TEXTBOOK,
        "One network, one tuple per update, loss ½δ², plain SGD",
        "Wang, Deep Reinforcement Learning, the chapter on DQN",
        (
            "The book fixes no sizes: the network, frames, clipping and ε follow `nature`.",
            "--set update_after=game holds the updates back until an episode ends.",
            "On vectors and grids, γ is 0.9, the layers have LayerNorm, and α decays.",
        ),
        # With no target network, values diverge at γ = 0.99. LayerNorm keeps the step's size
        # independent of the observations' units.
        vector_settings={"gamma": 0.9, "layer_norm": "hidden", "decay_share": 0.5},
    ),
    "nature": RecipeEntry(
        NATURE,
        "A target network, batches, the Huber loss and RMSProp",
        "Mnih et al. 2015, Human-level control through deep reinforcement learning",
        (
            "Four environments run in parallel, with the same updates per frame.",
            "The target is copied every 10,000 steps, as in the authors' code; the paper's table "
            "says 10,000 updates.",
            "Evaluation is greedy; --epsilon 0.05 gives the paper's.",
            _STICKY,
        ),
        200_000_000,
    ),
    "baseline": RecipeEntry(
        BASELINE,
        "The Adam DQN of Stable-Baselines3's Zoo and CleanRL",
        "RL Baselines3 Zoo, hyperparams/dqn.yml",
        (
            "Sixteen environments run in parallel, with the same updates per frame.",
            "CleanRL differs from the Zoo and from this: replay_size=1M, 320k warm-up frames, "
            "a squared loss and no gradient clipping.",
            "ε decays over the 4M frames after the warm-up, where theirs starts at frame 0.",
            _STARTS,
            _STICKY,
        ),
        40_000_000,
    ),
    "rainbow": RecipeEntry(
        RAINBOW,
        "Double, dueling, 3-step, prioritised, noisy and categorical",
        "Hessel et al. 2018, Rainbow: combining improvements in deep reinforcement learning",
        (
            "Sixteen environments run in parallel and share each noise sample.",
            "Importance weights are scaled by the largest in the batch.",
            "Evaluation switches the noise off.",
            "Noise starts at σ₀ = 0.5, where DeepMind's dqn_zoo uses 0.1.",
            "Outside Atari, where rewards aren't clipped, quantiles replace the fixed bins.",
            _STICKY,
        ),
        200_000_000,
    ),
    "pqn": RecipeEntry(
        PQN,
        "Parallel environments, LayerNorm and Q(λ), with no replay or target network",
        "Gallici et al. 2025, Simplifying deep temporal difference learning",
        (
            "The head starts from PyTorch's default initialisation.",
            "ε decays over 20M frames, which is the authors' tenth of the run only at 200M.",
            "An episode truncated by the frame cap bootstraps from its last frame.",
            _STARTS,
            _STICKY,
        ),
        200_000_000,
        {"envs": 32, "update_period_frames": 32.0},
    ),
    "fast": RecipeEntry(
        FAST,
        "The best score per minute, sized to the machine",
        "qcade",
        vector_settings={
            "optimizer": "adam",
            "update_period_frames": 16.0,
            "envs": 16,
            "munchausen": False,
            "longest_hold": 1,
            "recency_exponent": 1.0,
            "batch_size": 128,
            "target_period_updates": 50,
            "decay_share": 0.5,
        },
        scales=True,
    ),
    "strong": RecipeEntry(
        STRONG,
        "For a GPU: IMPALA torso, spectral norm, quantiles and Munchausen",
        "qcade, from Clark et al. 2025, Beyond The Rainbow",
        (
            "32 fixed quantiles (QR-DQN) stand in for 8 sampled ones (IQN).",
            "ε decays linearly and stays at 0.01; the authors' code decays it exponentially, "
            "and switches it off halfway.",
            "A priority is the error of the mean, not the mean error over pairs of quantiles.",
            "The Munchausen bonus comes from the online network, as in the authors' code; "
            "Vieillard et al. take it from the target network.",
        ),
        200_000_000,
        {"update_period_frames": 32.0},
    ),
}


def find_recipe(name: str) -> RecipeEntry:
    require_type(name, str, "recipe", f"the name of a recipe ({', '.join(RECIPES)})")
    key = name.strip().lower()
    if key not in RECIPES:
        raise ConfigError(
            f"There is no recipe '{name}'.{format_suggestion(key, RECIPES)} "
            f"The recipes are {', '.join(RECIPES)}."
        )
    return RECIPES[key]
