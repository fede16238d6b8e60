"""Augmentation in pure JAX, which runs on the device inside the training step."""

from imgcls.augment.batch import augment_batch
from imgcls.augment.color import normalise

__all__ = ["augment_batch", "normalise"]
