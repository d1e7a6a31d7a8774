"""What each rank of a JAX job checks. The references are NumPy, and JAX on one device."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
REALS = [*INTEGERS, *map(np.dtype, (jnp.bfloat16, "float32", "float64"))]
NUMBERS = [*REALS, np.dtype("complex64"), np.dtype("complex128")]
BOOL = np.dtype(bool)
NARROW = [*map(np.dtype, ("float16", jnp.float8_e4m3fn, jnp.float8_e5m2))]


def mesh_of(ranks):
    ranks = np.array(ranks)
    return Mesh(np.array(jax.devices())[ranks], ("x", "y")[: ranks.ndim])


def spread(whole, mesh, spec):
    return jax.make_array_from_callback(whole.shape, NamedSharding(mesh, spec), whole.__getitem__)


def values(shape, dtype):
    """Integers use all their bits, and the sums of the others are exact."""
    random = np.random.default_rng([*shape, dtype.num])
    if dtype in INTEGERS:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real, imaginary = random.integers(-30, 30, (2, *shape))
    return (
        real > 10 if dtype == BOOL else (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)
    )


def total(rows):
    return rows.sum(0, dtype=rows.dtype)


def collectives_over(axis, n):
    """Each call, its types, and what it gives to member i when `rows` are the members' inputs."""
    ring, chain = [(i, (i + 1) % n) for i in range(n)], [(i + 1, i) for i in range(n - 1)]
    return {
        "psum": (lambda x: lax.psum(x, axis), NUMBERS, lambda rows, i: total(rows)),
        "pmax": (lambda x: lax.pmax(x, axis), [*REALS, BOOL], lambda rows, i: rows.max(0)),
        "pmin": (lambda x: lax.pmin(x, axis), [*REALS, BOOL], lambda rows, i: rows.min(0)),
        "all_gather": (
            lambda x: lax.all_gather(x, axis, tiled=True),
            [*NUMBERS, BOOL],
            lambda rows, i: rows.ravel(),
        ),
        "psum_scatter": (
            lambda x: lax.psum_scatter(x, axis, tiled=True),
            NUMBERS,
            lambda rows, i: total(rows).reshape(n, -1)[i],
        ),
        "all_to_all": (
            lambda x: lax.all_to_all(x, axis, 0, 0, tiled=True),
            [*NUMBERS, BOOL, *NARROW],
            lambda rows, i: rows.reshape(n, n, -1)[:, i].ravel(),
        ),
        "ppermute": (
            lambda x: lax.ppermute(x, axis, ring),
            [*NUMBERS, BOOL, *NARROW],
            lambda rows, i: rows[i - 1],
        ),
        "open ppermute": (
            lambda x: lax.ppermute(x, axis, chain),
            [np.dtype("float32")],
            lambda rows, i: rows[i + 1] if i + 1 < n else np.zeros_like(rows[0]),
        ),
    }


def check_collectives(ranks, axis="x", block=7, only=None):
    """On a mesh of these ranks, if this is one. Returns the number of results that were compared."""
    ranks = np.array(ranks)
    if jax.process_index() not in ranks:
        return 0
    mesh = mesh_of(ranks)
    n, spec = mesh.shape[axis], P(mesh.axis_names)
    calls = collectives_over(axis, n)
    cases = [
        (name, dtype)
        for name, (_, types, _) in calls.items()
        for dtype in types
        if only in (None, dtype.name)
    ]
    inputs = {dtype.name: values((*ranks.shape, n * block), dtype) for _, dtype in cases}

    def body(parts):
        return [calls[name][0](parts[dtype.name]) for name, dtype in cases]

    program = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))
    results = program({name: spread(whole.ravel(), mesh, spec) for name, whole in inputs.items()})
    place = np.argwhere(ranks == jax.process_index())[0]
    line = tuple(slice(None) if name == axis else at for name, at in zip(mesh.axis_names, place, strict=True))
    for (name, dtype), result in zip(cases, results, strict=True):
        expected = calls[name][2](inputs[dtype.name][line], place[mesh.axis_names.index(axis)])
        got = np.asarray(result.addressable_data(0))
        assert got.dtype == dtype, (name, dtype)
        assert np.array_equal(got, expected), (name, dtype, got, expected)
    return len(cases)


def check_sharded_jit(ranks):
    """XLA chooses the collectives here."""
    mesh = mesh_of(ranks)
    first, last = mesh.axis_names[0], mesh.axis_names[-1]
    side = 5 * mesh.size
    a, b = (values((side, side + extra), np.dtype("float64")) / 8 for extra in (0, side))
    turns = np.exp(1j * a)

    def model(a, b, turns):
        gradient = jax.grad(lambda a: jnp.tanh(a @ b / 50).sum())(a)
        products = turns.prod(0), turns.astype("complex64").prod(0), (a + 5).prod(0)
        return gradient, a.T * 2, jnp.roll(a, 3, 0), a.argmax(0), (a > 3).any(0), (a > -3).all(0), *products

    specs = P(first, None), P(last, None), P(mesh.axis_names)
    sharded = [spread(whole, mesh, spec) for whole, spec in zip((a, b, turns), specs, strict=True)]
    results = jax.jit(model, out_shardings=NamedSharding(mesh, P(last)))(*sharded)
    for result, alone in zip(results, jax.jit(model)(a, b, turns), strict=True):
        (shard,) = result.addressable_shards
        tolerance = 1e-5 if result.dtype == "complex64" else 1e-10
        np.testing.assert_allclose(shard.data, np.asarray(alone)[shard.index], tolerance, tolerance)


def summing(count=3, ranks=None, dtype="float32"):
    """A function that starts a psum, in which rank r gives r + 1."""
    mesh = mesh_of(range(jax.process_count()) if ranks is None else ranks)
    own = np.full(count, jax.process_index() + 1, dtype)
    data = jax.make_array_from_process_local_data(NamedSharding(mesh, P("x")), own)
    body = jax.shard_map(lambda x: lax.psum(x, "x"), mesh=mesh, in_specs=P("x"), out_specs=P())
    program = jax.jit(body).lower(data).compile()
    return lambda: program(data)


def sum_of_ranks(**options):
    return int(np.asarray(summing(**options)())[-1])
