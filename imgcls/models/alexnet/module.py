"""AlexNet in its one-tower form (Krizhevsky, 2014), with torchvision's widths."""

import flax.linen as nn
from jax import Array

from imgcls.models.layers import Network, Stages, convolve, dense, drop, flatten, max_pool


class AlexNet(Network):
    hidden_width: int
    dropout: float

    def stages(self, x: Array, train: bool) -> Stages:
        x = max_pool(nn.relu(convolve(x, 64, 11, "conv0", stride=4, padding=2, bias=True)), 3, 2)
        yield "stage0", x
        x = max_pool(nn.relu(convolve(x, 192, 5, "conv1", bias=True)), 3, 2)
        yield "stage1", x
        for index, width in enumerate((384, 256, 256), start=2):
            x = nn.relu(convolve(x, width, 3, f"conv{index}", bias=True))
        x = max_pool(x, 3, 2)
        yield "stage2", x
        x = flatten(x)
        for index in range(2 if self.hidden_width else 0):
            x = nn.relu(dense(drop(x, self.dropout, train), self.hidden_width, f"hidden{index}"))
        yield "features", x
