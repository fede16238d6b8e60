"""VGG, with and without BatchNorm."""

from pydantic import NonNegativeInt

from imgcls.models.family import Counts, Family, NetworkKeys, Part, check_stages


class Keys(NetworkKeys):
    widths: Counts
    depths: Counts
    batch_norm: bool
    hidden_width: NonNegativeInt
    dropout: Part = 0.5


DEPTHS = {"vgg11": (1, 1, 2, 2, 2), "vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
VARIANTS = {
    name + ending: {
        "widths": (64, 128, 256, 512, 512),
        "depths": depths,
        "batch_norm": bool(ending),
        "hidden_width": 4096,
    }
    for ending in ("", "_bn")
    for name, depths in DEPTHS.items()
}
FAMILY = Family(Keys, VARIANTS, "VGG", check=check_stages)
