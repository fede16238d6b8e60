"""A model in a user's own file, whose name is `file.py:name`."""

from imgcls.models.family import Arguments, Family, NetworkKeys


class Keys(NetworkKeys):
    arguments: Arguments = None


FAMILY = Family(Keys, {}, "Custom", structure=("module", "arguments"), any_image_size=True)
