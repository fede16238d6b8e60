import sys

import jax
import numpy as np
import pytest

import imgcls
from imgcls import UserError
from tests.helpers import TINY, arrays, assert_trees_close, logged
from tests.processes import finished

CONFIG = TINY | {"model.name": "cnn", "model.widths": (4,), "model.dropout": 0.2, "log.every_steps": 1}
CONFIG |= {"augment.pad": 1, "augment.mixup": 0.4, "data.validation": 0, "eval.calibrate": False}


@pytest.fixture(scope="module")
def trainer():
    return imgcls.create_trainer(CONFIG, arrays(40))


def test_its_pieces_give_the_losses_weights_and_scores_of_train(trainer, tmp_path):
    summary, state, losses = imgcls.train(CONFIG, tmp_path, arrays(40)), trainer.initial_state(), []
    for batch in trainer.batches():
        state, measurements = trainer.step(state, batch)
        losses.append([measurements["loss"]])
    np.testing.assert_allclose(losses, logged(tmp_path, "loss"), rtol=1e-5)
    assert_trees_close(state.served, imgcls.load(tmp_path).variables, 1e-4)
    assert trainer.evaluate(state.served, "test")["loss"] == pytest.approx(summary["test"]["loss"], rel=1e-4)


def test_batches_resume_at_a_step_and_suit_the_module(trainer):
    batches = list(trainer.batches())
    assert len(batches) == trainer.steps
    assert_trees_close(batches[2:], list(trainer.batches(2)))
    logits = trainer.module.apply(trainer.initial_state().variables, batches[0]["images"]).logits
    assert logits.shape == batches[0]["targets"].shape == (8, 3)


def test_a_step_takes_ones_own_arrays_and_leaves_the_state_as_it_was(trainer):
    state, batch = trainer.initial_state(), next(trainer.batches())
    assert_trees_close(trainer.step(state, batch), trainer.step(state, jax.device_get(batch)))


def test_what_it_cannot_do_is_named(trainer):
    with pytest.raises(UserError, match="no held-out validation split"):
        trainer.evaluate(trainer.initial_state().served)
    with pytest.raises(UserError, match="is a baseline"):
        imgcls.create_trainer("knn", arrays())


def test_the_library_changes_no_global_setting(tmp_path):
    program = f"""if True:
        import warnings, jax, PIL.Image, PIL.ImageFile, flax.linen, optax, orbax.checkpoint, requests, sklearn.datasets
        def settings():
            pillow = PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES
            return set(map(repr, [*jax.config.values.items(), *warnings.filters, pillow]))
        before = settings()
        import imgcls
        imgcls.create_model("linear", 2, image_size=8)
        trainer = imgcls.create_trainer("digits_linear", overrides={{"train.cpu_devices": 2}})
        trainer.evaluate(trainer.step(trainer.initial_state(), next(trainer.batches()))[0].served, "test")
        imgcls.train("digits_linear", {str(tmp_path)!r}, overrides={{"train.steps": 1}})
        print(*settings() ^ before)
    """
    assert finished([sys.executable, "-c", program]).stdout == "\n"
