"""GoogLeNet."""

from imgcls.models.family import Family, NetworkKeys, Part


class Keys(NetworkKeys):
    dropout: Part = 0.2


FAMILY = Family(Keys, {"googlenet": {}}, "GoogLeNet", any_image_size=True)
