"""What changes in a step, and is saved in a checkpoint."""

from typing import Any, NamedTuple

from jax import Array


class State(NamedTuple):
    """All that a training step reads and changes. It is a pytree.

    Attributes:
      step: the number of updates so far.
      seed: from which the random numbers of each step follow.
      variables: the network's `params`, `batch_stats` and any other collection, as a `Classifier` has them.
      average: of the variables, or None unless `train.average_decay` is set.
      optimizer: Optax's state.
      own: the variables of the objective, or None if it has none.
    """

    step: Array
    seed: Array
    variables: Any
    average: Any
    optimizer: Any
    own: Any = None

    @property
    def served(self) -> Any:
        """The variables to evaluate and to ship: their average, if there is one."""
        return self.variables if self.average is None else self.average

    @property
    def stored(self) -> dict[str, Any]:
        """The fields of a checkpoint."""
        return {name: value for name, value in self._asdict().items() if name != "own" or value}

    @property
    def joined(self) -> Any:
        """The variables of the network and of the objective, side by side in each collection."""
        own = self.own or {}
        return {name: self.variables.get(name, {}) | own.get(name, {}) for name in self.variables | own}

    def with_joined(self, joined: Any) -> State:
        """With new values for all that `joined` has."""

        def part(like: Any) -> Any:
            return {name: {module: joined[name][module] for module in tree} for name, tree in like.items()}

        return self._replace(variables=part(self.variables), own=self.own and part(self.own))
