"""Trains a small network with data parallelism in JAX, with the collectives on Tutti.

The loss is the same on any number of processes that divides the batch.

Run it with:

    JAX_PLATFORMS=cpu tutti run -n 3 -- python examples/train_jax.py
"""

import jax
import jax.numpy as jnp
import numpy as np
import tutticcl.jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

tutticcl.jax.initialize()  # was jax.distributed.initialize()

mesh = Mesh(jax.devices(), "batch")
random = np.random.default_rng(0)


def normal(rows: int, columns: int, scale: float, *split_over: str) -> jax.Array:
    whole = scale * random.standard_normal((rows, columns), np.float32)
    sharding = NamedSharding(mesh, PartitionSpec(*split_over))
    return jax.make_array_from_callback(whole.shape, sharding, lambda part: whole[part])


def loss_of(weights: list[jax.Array], inputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2)


@jax.jit
def step(weights: list[jax.Array], inputs: jax.Array, targets: jax.Array) -> list[jax.Array]:
    """The batch is split and the weights are not, so XLA sums the gradients over the processes."""
    gradients = jax.grad(loss_of)(weights, inputs, targets)
    return [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients, strict=True)]


batch = normal(240, 16, 1, "batch"), normal(240, 1, 1, "batch")
model = [normal(16, 64, 1 / 4), normal(64, 1, 1 / 8)]
for _ in range(50):
    model = step(model, *batch)

loss = float(jax.jit(loss_of)(model, *batch))
if jax.process_index() == 0:
    print(f"loss {loss:.5f}")
