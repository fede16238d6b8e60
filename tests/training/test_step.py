import jax
import numpy as np
import pytest
from scipy.signal import correlate

from tests.helpers import arrays, assert_trees_close, job_for, noise, run_steps
from tests.programs import primitives, retargeted

CNN = {"model.name": "cnn", "model.widths": 4}
VIT = {"model.name": "vit_tiny_patch4", "model.depth": 1, "model.width": 12}
NOISY = {"augment.pad": 1, "augment.mixup": 1.0, "model.dropout": 0.2, "optim.name": "sgd", "optim.learning_rate": 0.1}


@pytest.mark.parametrize(("batch_size", "parts"), [(32, 1), (10, 2), (3, 1)])
def test_one_device_and_four_give_the_same_weights(use_devices, batch_size, parts):
    results = []
    for count in (1, 4):
        use_devices(count)
        job = job_for(CNN | NOISY | {"train.batch_size": batch_size, "train.accumulate": parts}, arrays(40))
        results.append(run_steps(job)[0])
    assert_trees_close(results[0][-1], results[1][-1], 1e-5)
    first, last = (results[1][index].variables["params"]["head"]["kernel"] for index in (0, -1))
    assert abs(first - last).max() > 1e-2


@pytest.mark.parametrize("backend", ["cpu", "gpu"], ids=["unrolled", "scanned"])
def test_accumulating_equals_one_large_batch(backend):
    options = VIT | {
        "train.batch_size": 12,
        "train.steps": 3,
        "train.average_decay": 0.9,
        "train.class_weights": {"0": 3},
        "optim.weight_decay": 0.1,
        "optim.clip_norm": 0.1,
        "optim.warmup_steps": 2,
    }
    jobs = [retargeted(job_for(options | {"train.accumulate": n}), platform=backend) for n in (1, 3)]
    scans = [each.params["length"] for each in primitives(jobs[1].trace_step().jaxpr) if each.primitive.name == "scan"]
    assert (3 in scans) == (backend == "gpu")
    (whole, whole_metrics), (parts, part_metrics) = map(run_steps, jobs)
    assert_trees_close(whole_metrics, part_metrics, 1e-5)
    assert_trees_close(whole[-1], parts[-1], 1e-4)
    assert parts[-1].step == 3


def test_the_average_of_few_steps_owes_nothing_to_the_initial_weights():
    states, _ = run_steps(job_for({"train.average_decay": 0.9999, "train.steps": 10, "optim.learning_rate": 0.1}))
    weights = 0.9999 ** np.arange(9, -1, -1)
    expected = jax.tree.map(lambda *values: np.average(values, 0, weights), *(state.variables for state in states[1:]))
    assert_trees_close(states[-1].average, expected, 1e-5)


def test_batch_norm_statistics_are_global_and_owe_nothing_to_their_start(use_devices):
    use_devices(4)
    images = noise(32, 8, 8, 3) // 16 + 120  # so faint that an initial variance of 1 would swamp theirs
    options = CNN | {"train.steps": 20, "train.batch_size": 32, "optim.learning_rate": 0}
    variables = run_steps(job_for(options, (images, np.arange(32) % 2)))[0][-1].variables
    padded = np.pad(images / 127.5 - 1, ((0, 0), (1, 1), (1, 1), (0, 0)))
    outputs = np.array(
        [
            correlate(padded, kernel[None], "valid")
            for kernel in np.moveaxis(variables["params"]["conv0_0"]["kernel"], 3, 0)
        ]
    )
    statistics = variables["batch_stats"]["norm0_0"]
    np.testing.assert_allclose(statistics["var"], outputs.reshape(4, -1).var(axis=1), rtol=1e-3)
    np.testing.assert_allclose(statistics["mean"], outputs.reshape(4, -1).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("randomness", [{"augment.color_jitter": 0.5}, {"model.attention_dropout": 0.5}])
def test_one_image_repeated_is_treated_differently_at_every_step(use_devices, randomness):
    use_devices(2)
    source = np.repeat(noise(1, 8, 8, 3), 16, axis=0), np.tile([0.5, 0.5], (16, 1))
    _, metrics = run_steps(job_for(VIT | randomness | {"optim.learning_rate": 0}, source))
    assert len({float(each["gradient_norm"]) for each in metrics}) == 4


def test_bfloat16_follows_float32():
    losses = [
        [each["loss"] for each in run_steps(job_for(CNN | {"train.precision": name}))[1]]
        for name in ("float32", "bfloat16")
    ]
    assert losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0.02)
