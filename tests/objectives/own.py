"""Objectives as a user would write them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from imgcls.objectives import supervised


def cross_entropy(model, batch, key):
    logits = model(batch["images"]).logits
    return optax.softmax_cross_entropy(logits, batch["targets"]).mean(), {"size": len(logits)}


def reconstruct(model, batch, key):
    images = batch["images"].reshape(len(batch["images"]), -1)
    hidden = nn.BatchNorm(use_running_average=False)(model(batch["images"]).features)
    error = jnp.mean((nn.Dense(images.shape[1], name="decoder")(hidden) - images) ** 2)
    return error, {"error": error}


def both(model, batch, key, weight=1.0):
    error, measurements = reconstruct(model, batch, key)
    loss, _ = supervised(model, batch, key)
    return loss + weight * error, measurements | {"supervised": loss}


def decayed(model, batch, key):
    error, measurements = reconstruct(model, batch, key)
    return error + 1e-6 * optax.tree.norm(model.params), measurements


def cosine_head(model, batch, key):
    kernel = model.params["head"]["kernel"]
    return model.loss(model(batch["images"]).features @ kernel / jnp.linalg.norm(kernel, axis=0), batch["targets"]), {}


def own_head(model, batch, key):
    head = nn.Dense(batch["targets"].shape[1], kernel_init=nn.initializers.zeros)
    return model.loss(head(model(batch["images"]).features), batch["targets"]), {}


class Anchor(nn.Module):
    @nn.compact
    def __call__(self, params):
        return optax.tree.norm(
            optax.tree.sub(params, self.variable("anchor", "params", lambda: params).value), squared=True
        )


def anchored(model, batch, key):
    distance = Anchor()(model.params)
    return supervised(model, batch, key)[0] + distance, {"distance": distance}


def noisy(model, batch, key):
    return both(model, batch | {"images": batch["images"] + jax.random.normal(key, batch["images"].shape)}, key)


def imitate(model, batch, key, teacher):
    wanted = nn.softmax(teacher(batch["images"]).logits)
    agreement = jnp.mean(wanted.argmax(axis=1) == batch["targets"].argmax(axis=1))
    return model.loss(model(batch["images"]).logits, wanted), {"teacher_top1": agreement}


def adversarial(model, batch, key, train=False):
    def loss(images, train):
        return model.loss(model(images, train).logits, batch["targets"])

    harder = batch["images"] + 0.1 * jnp.sign(jax.grad(loss)(batch["images"], train))
    return loss(harder, True), {"clean": loss(batch["images"], True)}


def no_measurements(model, batch, key):
    return supervised(model, batch, key)[0]


def no_mean(model, batch, key):
    return model(batch["images"]).logits[:, 0], {}


def taken_name(model, batch, key):
    loss, _ = supervised(model, batch, key)
    return loss, {"epoch": loss}
