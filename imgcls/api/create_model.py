"""`create_model`: a network as a plain Flax module, with its variables."""

import os
from typing import TYPE_CHECKING, Any

from imgcls.config import architecture, draft_of
from imgcls.models import FAMILIES, is_baseline
from imgcls.runs.opening import model_name, open_model
from imgcls.runtime import code
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike

if TYPE_CHECKING:
    from imgcls.models.layers import Network

USUAL_CLASSES = 1000


def create_model(
    name: PathLike,
    classes: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    *,
    channels: int | None = None,
    seed: int = 0,
    precision: str = "float32",
    trust_code: bool = False,
    **keys: Any,
) -> tuple[Network, dict[str, Any]]:
    """A network and its variables, to use as any Flax module.

    Args:
      name: a `model.name`, such as "resnet18", whose weights are drawn; or a MODEL, whose weights are loaded.
      classes: the outputs of a new head, or 0 for none. By default a MODEL keeps its own head, and a name gets 1,000.
      image_size: a side, or the height and the width. By default it is the MODEL's, or 224.
      channels: 1 or 3. By default those of the MODEL, or 3.
      seed: of the weights that are drawn.
      precision: that it computes in, "float32" or "bfloat16". The weights are float32.
      trust_code: whether to run the code that a MODEL carries.
      **keys: other `model.*` keys, such as `depth=6` or `attention="mine.py:attend"`.

    Returns:
      `(module, variables)`. `module.apply(variables, images)` takes normalised `[batch, height, width, channels]`.
      It gives `.logits` `[batch, classes]`, `.features` `[batch, width]`, and `.intermediates` by name.

    Example:
      >>> module, variables = imgcls.create_model("resnet20", classes=10, image_size=32)
      >>> module.apply(variables, np.zeros((4, 32, 32, 3), np.float32)).logits.shape
      (4, 10)
    """
    init = None if _is_name(name) else open_model(name, trust_code)
    pixels = {"image_size": image_size, "channels": channels}
    overrides = {"model": keys, "data": {key: value for key, value in pixels.items() if value}, "seed": seed}
    overrides |= {"train.precision": precision} | ({"init": model_name(name)} if init else {"model.name": name})
    config = draft_of({}, overrides).completed(init.spec.preprocessing if init else None)
    shape = architecture(config, init.spec.resizable_architecture if init else None)
    if is_baseline(shape):
        raise UserError(f"{name} is a baseline, not a network.")
    if classes is not None and classes < 0:
        raise UserError(f"There cannot be {classes} classes.")

    import jax

    from imgcls.models.building import build, initial_variables
    from imgcls.training.matching import matched, refuse_misfit

    outputs = (init.spec.outputs if init else USUAL_CLASSES) if classes is None else classes
    module = build(shape, outputs, precision)
    draw = jax.jit(lambda: initial_variables(module, config.data.shape, seed))
    with code.blaming(shape.values()):
        if not init:
            return module, draw()
        refuse_misfit(jax.eval_shape(draw), shape, init.spec, str(name))
        return module, matched(draw, init.variables(), str(name), keeps_head=classes is None)


def _is_name(name: PathLike) -> bool:
    """A word that is no folder is taken for a misspelt name."""
    variants = (variant for family in FAMILIES.values() for variant in family.variants)
    return isinstance(name, str) and (
        name in variants or code.is_reference(name) or (name.isidentifier() and not os.path.exists(name))
    )
