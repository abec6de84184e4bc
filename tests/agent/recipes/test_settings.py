import re

import msgspec
import pytest

from qcade.agent.recipes.catalogue import RECIPES, find_recipe
from qcade.agent.recipes.recipe import Recipe
from qcade.common.errors import QcadeError


def apply_settings(name, user_input):
    return RECIPES[name].recipe.with_settings(dict(pair.split("=") for pair in user_input.split()))


@pytest.mark.parametrize(
    ("name", "user_input", "reason"),
    [
        ("textbook", "double=true", "double needs a second network"),
        ("rainbow", "sarsa=true", "double and sarsa each choose"),
        ("strong", "double=true munchausen=true", "double and munchausen each choose"),
        ("rainbow", "double=false munchausen=true", "use head=quantile"),
        ("strong", "torso=nature", "only torso=impala"),
        ("rainbow", "value_min=10", "below value_max"),
        ("rainbow", "epsilon_final=0.1", "above epsilon_start"),
        ("rainbow", "hidden=511", "must be even"),
        ("nature", "centre_input=true torso=mlp", "centre_input is for frames"),
        ("pqn", "centre_input=true", "set warmup_frames"),
        ("nature", "trace_lambda=0.5", "memory=rollout"),
        ("nature", "replay_size=19", "at least 20"),
        ("pqn", "n_step=3", "see trace_lambda"),
        ("pqn", "sarsa=true", "see trace_lambda"),
        ("pqn", "target_period_updates=100", "see trace_lambda"),
        ("pqn", "priority_exponent=0.5", "need memory=replay"),
        ("pqn", "update_after=game", "need memory=replay"),
        ("pqn", "head=quantile", "needs memory=replay"),
        ("nature", "env_groups=5", "env_groups is larger"),
        ("rainbow", "recency_exponent=2", "recency_exponent must be 1"),
        ("pqn", "recency_exponent=2", "recency_exponent must be 1"),
        ("fast", "recency_exponent=0.5", "recency_exponent can't be '0.5'"),
        ("pqn", "envs=1", "larger than a rollout"),
        ("nature", "gamma=1.5", "gamma can't be '1.5'"),
        ("nature", "learning_rate=inf", "finite"),
        ("nature", "learning_rate=quick", "such as 0.5"),
        ("nature", "double=maybe", "true or false"),
        ("nature", "torso=vgg", "Choose from"),
        ("nature", "n_steps=3", "Did you mean n_step"),
    ],
)
def test_conflicting_settings_error(name, user_input, reason):
    with pytest.raises(QcadeError, match=re.escape(reason)):
        apply_settings(name, user_input)


@pytest.mark.parametrize("user_input", ["double=true", "sarsa=true", "head=categorical"])
def test_explicit_rule_disables_munchausen(user_input):
    differences = apply_settings("strong", user_input).list_differences(RECIPES["strong"].recipe)
    assert set(differences) == {user_input, "munchausen=false"}


def test_explicit_priorities_disable_recency():
    differences = apply_settings("fast", "priority_exponent=0.5").list_differences(
        RECIPES["fast"].recipe
    )
    assert set(differences) == {"priority_exponent=0.5", "recency_exponent=1.0"}


def test_setting_spellings():
    recipe = apply_settings("nature", "Replay-Size=250k double=on learning_rate=1e-4 head=Quantile")
    user_input = (recipe.replay_size, recipe.double, recipe.learning_rate, recipe.head)
    assert user_input == (250_000, True, 1e-4, "quantile")


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_round_trips_through_text(name):
    recipe = RECIPES[name].recipe
    as_text = {key: str(value) for key, value in msgspec.structs.asdict(recipe).items()}
    assert Recipe().with_settings(as_text) == recipe


def test_textbook_has_no_extensions():
    recipe = find_recipe(" Textbook").recipe
    assert (recipe.optimizer, recipe.batch_size, recipe.n_step) == ("sgd", 1, 1)
    assert not (recipe.target_period_updates or recipe.huber or recipe.priority_exponent)


@pytest.mark.parametrize(
    ("name", "frames"), [("nature", 40_000), ("baseline", 4_000), ("rainbow", 32_000)]
)
def test_target_period_matches_source(name, frames):
    recipe = RECIPES[name].recipe
    assert recipe.target_period_updates * recipe.update_period_frames == frames


def test_pqn_epochs_and_batches():
    recipe = RECIPES["pqn"].recipe
    steps = recipe.envs * recipe.rollout_steps
    assert (steps / recipe.batch_size, 4 * steps / recipe.update_period_frames) == (32, 64)


def test_recipe_typo_suggestion():
    with pytest.raises(QcadeError, match="Did you mean rainbow"):
        find_recipe("rainbo")
