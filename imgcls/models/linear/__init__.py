"""Logistic regression on pixels."""

from imgcls.models.family import Family, NetworkKeys

FAMILY = Family(NetworkKeys, {"linear": {}}, "Linear", features_are_pixels=True)
