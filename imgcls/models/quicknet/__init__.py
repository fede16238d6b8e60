"""A shallow CNN for short runs on small images."""

from pydantic import PositiveInt

from imgcls.models.family import Counts, Family, NetworkKeys, Part


class Keys(NetworkKeys):
    widths: Counts
    depth: PositiveInt  # convolutions at each width
    dropout: Part = 0.0


FAMILY = Family(Keys, {"quicknet": {"widths": (64, 128, 256), "depth": 2}}, "QuickNet", any_image_size=True)
