"""GPU kernels in Pallas, for Mosaic GPU on JAX 0.11. They run only with `implementation="mosaic"`.

Each module has `supports(*operands, **options)` and `run(definition, *operands, **options)`, on one batch axis.
"""
