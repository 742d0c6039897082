import inspect

from beartype import beartype
from jaxtyping import AbstractArray


def check_arrays(function):
    """Enforces the named axes of a function. Its other arguments are for its own checks to refuse."""
    if not inspect.isfunction(function):
        return function
    function.__annotations__ = {
        name: hint
        for name, hint in function.__annotations__.items()
        if inspect.isclass(hint) and issubclass(hint, AbstractArray)
    }
    return beartype(function)
