"""The rule that sizes `fast` to the machine and the budget."""

from qcade.agent.recipes.recipe import Recipe

# Sweeps treat runs that differ only in these as the same job, unless the user set them.
SCALED_SETTINGS = (
    "envs",
    "env_groups",
    "batch_size",
    "update_period_frames",
    "torso",
    "frame_size",
    "replay_size",
    "muon_rate",
    "muon_decay",
    "n_step",
)
_MANY_CORES = 8
_ENVS_PER_CORE = 8
_MAX_ENVS = 256
_MIN_FRAMES_PER_ENV = 16_000
# These only convert a budget in seconds to a rough one in frames.
_CUDA_FRAMES_PER_CORE_SECOND = 4_000
_CPU_FRAMES_PER_SECOND = 6_000
# Muon's learning rate and weight decay suit a run of this many frames, and shrink for longer ones.
_REFERENCE_FRAMES = 1_000_000
_MIN_MUON_SCALE = 0.25
# Beyond this budget, a larger batch and the pooled torso are worth their cost on any CPU.
_LONG_RUN_FRAMES = 4_000_000


def scale_settings(
    recipe: Recipe, device_type: str, core_count: int, frames: int | None, seconds: float | None
) -> dict[str, object]:
    """Changes to `recipe`, which is tuned for a short run on a CPU with two cores."""
    is_cuda, env_cores = device_type == "cuda", max(core_count - 1, 2)
    frame_rate = env_cores * _CUDA_FRAMES_PER_CORE_SECOND if is_cuda else _CPU_FRAMES_PER_SECOND
    estimates = (frames, seconds and seconds * frame_rate)
    expected_frames = min(estimate for estimate in estimates if estimate)
    muon_scale = max(min(_REFERENCE_FRAMES / expected_frames, 1) ** 0.5, _MIN_MUON_SCALE)
    changes: dict[str, object] = {
        "muon_rate": round(recipe.muon_rate * muon_scale, 4),
        "muon_decay": round(recipe.muon_decay * muon_scale, 4),
    }
    if device_type != "cpu" or core_count >= _MANY_CORES or expected_frames > _LONG_RUN_FRAMES:
        # The recipe's batch_size and torso are for throughput where the learner is the bottleneck.
        changes |= {"envs": 2 * recipe.envs, "batch_size": 2 * recipe.batch_size, "torso": "pooled"}
    if is_cuda:
        envs = min(max(_ENVS_PER_CORE * env_cores, 2 * recipe.envs), _MAX_ENVS)
        changes |= {
            "envs": max(min(envs, int(expected_frames // _MIN_FRAMES_PER_ENV)), recipe.envs),
            "env_groups": 2,
            # The emulators are the bottleneck, so a deeper network costs almost no time.
            "torso": "resnet",
            "frame_size": 64,
            "n_step": 3,  # That torso has been measured with no other value.
            "batch_size": 4 * recipe.batch_size,
            "update_period_frames": 2 * recipe.update_period_frames,
            "muon_rate": round(recipe.muon_rate * muon_scale / 2, 4),
            "replay_size": int(min(max(expected_frames // 10, recipe.replay_size), 2_000_000)),
        }
    return changes
