"""A small CNN."""

from pydantic import NonNegativeInt, PositiveInt

from imgcls.models.family import Counts, Family, NetworkKeys, Part


class Keys(NetworkKeys):
    widths: Counts
    depth: PositiveInt  # convolutions before each pool
    hidden_width: NonNegativeInt
    dropout: Part = 0.0


FAMILY = Family(Keys, {"cnn": {"widths": (32, 64), "depth": 1, "hidden_width": 0}}, "CNN")
