"""What a job is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax

from experiments.bench.gradients import gradient_of

Cut = Callable[[int], int]  # from a full size to the one in use


class Job(NamedTuple):
    """`function(*arguments())`.

    Attributes:
        name: The public function, a comma, and the size. Semicolons part several.
        moving: The arguments in which a second job takes the gradient.
        tolerance: How far an entry may be from the CPU's, as a share of its own size plus its array's typical size.
        strays: The share of the entries that may be further, since rounding decides a tie or a threshold.
        on_host: Whether it runs Python between its programs, and so cannot be compiled as one.
    """

    name: str
    function: Callable[..., object]
    arguments: Callable[[], Sequence[object]]
    moving: tuple[int, ...] = (0,)
    tolerance: float = 1e-5
    strays: float = 0.0
    on_host: bool = False

    def functions(self) -> list[str]:
        return [part.partition(",")[0] for part in self.name.removeprefix("gradient of ").split("; ")]

    def is_gradient(self) -> bool:
        return self.name.startswith("gradient of ")

    def gradient(self) -> "Job":
        function, name = gradient_of(self.function, self.moving), f"gradient of {self.name}"
        return Job(name, function, self.arguments, (), max(10 * self.tolerance, 1e-4), max(10 * self.strays, 1e-3))


def on_cpu(function: Callable[..., object], *arguments: object) -> object:
    """Arguments are made on the CPU, so that every device gets the same."""
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(function(*arguments))
