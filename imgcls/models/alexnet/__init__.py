"""AlexNet."""

from pydantic import NonNegativeInt

from imgcls.models.family import Family, NetworkKeys, Part


class Keys(NetworkKeys):
    hidden_width: NonNegativeInt
    dropout: Part = 0.5


FAMILY = Family(Keys, {"alexnet": {"hidden_width": 4096}}, "AlexNet")
