"""Surrogates in compiled code.

Each is a routine of a point's address, which returns the log density there. Given a second address
that is not 0, it writes the gradient to it.
"""

import math
from typing import NamedTuple

import numpy as np

from certmc.compute.elementary import decay
from certmc.compute.intrinsics import address_of, pointer_at
from certmc.compute.memory import aligned, aligned_zeros
from certmc.compute.real_functions import logarithm
from certmc.compute.reals import read, root, total, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, call, portable, present, routine
from certmc.models.posteriors.limits import MOST_COMPONENTS
from certmc.surrogates.posteriors.frozen import Frame, Mixture, Regression, Surrogate

_LANES, _BLOCK = MOST_COMPONENTS, 32  # components at once, and features


@portable
def multiply(matrix: Pointer, vector: Pointer, out: Pointer, size: int, scale: float) -> None:
    """Add `scale` times a square matrix's product with a vector."""
    for row in range(size):
        product = 0.0
        for column in range(size):
            product += matrix[row * size + column] * vector[column]
        out[row] += scale * product


@portable
def add_logs(first: float, second: float) -> float:
    return max(first, second) + float(logarithm(1.0 + decay(-abs(first - second))))


class _Mixture(NamedTuple):
    """A component to a lane."""

    size: int
    components: int
    means: Pointer
    inverses: Pointer  # lower triangles, over the root of the degrees of freedom
    constants: Pointer
    powers: Pointer
    whitened: Pointer
    shares: Pointer


@routine
def _mixture(data: _Mixture, address: int, gradient_address: int) -> float:
    point, like = pointer_at(address, np.float64), zero_lanes(_LANES)
    radii, entry = like + 1.0, 0
    for row in range(data.size):
        whitened = like
        for column in range(row + 1):
            gap = point[column] - read(data.means, _LANES * column, like)
            whitened += read(data.inverses, entry, like) * gap
            entry += _LANES
        write(data.whitened, _LANES * row, whitened)
        radii += whitened * whitened
    powers = read(data.powers, 0, like)
    write(data.shares, 0, read(data.constants, 0, like) - powers * logarithm(radii))
    largest, whole = -np.inf, 0.0
    for lane in range(data.components):
        largest = max(largest, data.shares[lane])
    for lane in range(data.components):
        data.shares[lane] = decay(data.shares[lane] - largest)
        whole += data.shares[lane]
    if gradient_address:
        gradient, entry = pointer_at(gradient_address, np.float64), 0
        pulls = read(data.shares, 0, like) * powers / radii * (-2.0 / whole)
        for row in range(data.size):
            gradient[row], pull = 0.0, pulls * read(data.whitened, _LANES * row, like)
            for column in range(row + 1):
                gradient[column] += total(pull * read(data.inverses, entry, like))
                entry += _LANES
    return float(largest + logarithm(whole))


def mixture_density(mixture: Mixture) -> Routine:
    (count, size), freedoms = mixture.means.shape, mixture.freedoms
    inverses = [
        Frame(mean, factor).inverse()[np.tril_indices(size)] / math.sqrt(freedom)
        for mean, factor, freedom in zip(mixture.means, mixture.factors, freedoms, strict=True)
    ]
    constants = np.log(mixture.weights) - size / 2 * np.log(math.pi * freedoms)
    constants -= np.log(np.diagonal(mixture.factors, 0, 1, 2)).sum(axis=1)
    constants += [math.lgamma((each + size) / 2) - math.lgamma(each / 2) for each in freedoms]
    tables = mixture.means, np.array(inverses), constants, (freedoms + size) / 2
    means, *others = (_in_lanes(each, _LANES) for each in tables)
    room = aligned_zeros(_LANES * size, np.float64), aligned_zeros(_LANES, np.float64)
    return _mixture.bind(_Mixture(size, count, means, others[0], others[1], others[2], *room))


def _in_lanes(rows: np.ndarray, width: int, fill: float = 0.0) -> np.ndarray:
    """As (block, column, lane), with a row to a lane."""
    rows = rows.reshape(len(rows), -1)
    padded = np.pad(rows, ((0, -len(rows) % width), (0, 0)), constant_values=fill)
    return aligned(padded.reshape(-1, width, rows.shape[1]).mT.astype(float))


class _Shape(NamedTuple):
    size: int
    outputs: int
    featured: int  # the outputs that have features
    blocks: int
    radial: bool
    top: float
    softness: float
    reach: float


class _Tables(NamedTuple):
    centre: Pointer
    whitener: Pointer
    metric: Pointer
    quadratic: Pointer
    directions: Pointer
    biases: Pointer
    weights: Pointer


class _Regression(NamedTuple):
    shape: _Shape
    tables: _Tables
    gap: Pointer
    extended: Pointer  # 1, then the whitened point
    mapped: Pointer
    outputs: Pointer
    sums: Pointer  # in lanes, for each output
    slopes: Pointer  # of each feature


@routine
def _regression(data: _Regression, address: int, gradient_address: int) -> float:
    shape, tables, size = data.shape, data.tables, data.shape.size
    point, like = pointer_at(address, np.float64), zero_lanes(_BLOCK)
    for axis in range(size):
        data.gap[axis] = point[axis] - tables.centre[axis]
        data.extended[axis + 1] = data.mapped[axis] = 0.0
    whitened = pointer_at(address_of(data.extended) + 8, np.float64)
    multiply(tables.whitener, data.gap, whitened, size, 1.0)
    radius = 0.0
    for axis in range(size):
        radius += whitened[axis] * whitened[axis]
    if not radius <= shape.reach * shape.reach:
        return -np.inf
    multiply(tables.metric, whitened, data.mapped, size, 1.0)
    square = 0.0
    for axis in range(size if shape.radial else 0):
        square += data.mapped[axis] * data.mapped[axis]
    for output in range(shape.outputs):
        write(data.sums, _BLOCK * output, like)
    for block in range(shape.blocks):
        sums = read(tables.biases, _BLOCK * block, like) + square
        for axis in range(size):
            sums += (
                read(tables.directions, _BLOCK * (block * size + axis), like) * data.mapped[axis]
            )
        if shape.radial:
            near = 1.0 / sums
            features, slopes = near * near, -2.0 * near * near * near
        else:
            near = 1.0 / root(1.0 + sums * sums)
            features, slopes = sums * near, near * near * near
        if gradient_address:
            write(data.slopes, _BLOCK * block, slopes)
        for output in range(shape.featured):
            weights = read(tables.weights, _BLOCK * (block * shape.featured + output), like)
            write(
                data.sums,
                _BLOCK * output,
                read(data.sums, _BLOCK * output, like) + weights * features,
            )
    height, entry = 0.0, 0
    for output in range(shape.outputs):
        value = total(read(data.sums, _BLOCK * output, like))
        for row in range(size + 1):
            product = 0.0
            for column in range(row + 1):
                product += tables.quadratic[entry + column] * data.extended[column]
            value, entry = value + product * data.extended[row], entry + row + 1
        height += -value * value / 2 if output else value
        data.outputs[output] = -value if output else 1.0  # the height's slope in it
    stretch = 1.0 - shape.softness * min(height, 0.0)
    if gradient_address:
        _gradient(data, pointer_at(gradient_address, np.float64), 1.0 / stretch)
    return float(shape.top + (-logarithm(stretch) / shape.softness if stretch > 1.0 else height))


@portable
def _gradient(data: _Regression, gradient: Pointer, scale: float) -> None:
    """Back through the features, the quadratic and the two linear maps."""
    shape, tables, size, like = data.shape, data.tables, data.shape.size, zero_lanes(_BLOCK)
    pull = like
    for block in range(shape.blocks):
        weights = like
        for output in range(shape.featured):
            place = _BLOCK * (block * shape.featured + output)
            weights += read(tables.weights, place, like) * data.outputs[output]
        weights = weights * read(data.slopes, _BLOCK * block, like)
        write(data.slopes, _BLOCK * block, weights)
        pull += weights
    for axis in range(size):
        data.gap[axis] = gradient[axis] = 0.0
    for axis in range(size):
        along = pull * (2.0 * data.mapped[axis] * shape.radial)
        for block in range(shape.blocks):
            directions = read(tables.directions, _BLOCK * (block * size + axis), like)
            along += read(data.slopes, _BLOCK * block, like) * directions
        slope = total(along)
        for column in range(size):
            data.gap[column] += slope * tables.metric[axis * size + column]
    entry = 0
    for output in range(shape.outputs):
        for row in range(size + 1):
            for column in range(row + 1):
                term, entry = tables.quadratic[entry] * data.outputs[output], entry + 1
                if row:
                    data.gap[row - 1] += term * data.extended[column]
                if column:
                    data.gap[column - 1] += term * data.extended[row]
    for row in range(size):
        for column in range(size):
            gradient[column] += scale * data.gap[row] * tables.whitener[row * size + column]


def regression_density(regression: Regression) -> Routine:
    (featured, count), size = regression.weights.shape, len(regression.frame.centre)
    outputs = len(regression.quadratic)
    blocks, radial = -(-count // _BLOCK), regression.features == "radial"
    tables = _Tables(
        aligned(regression.frame.centre),
        aligned(regression.frame.inverse()),
        aligned(regression.metric),
        aligned(regression.quadratic),
        _in_lanes(regression.directions, _BLOCK),
        _in_lanes(regression.biases, _BLOCK, 1.0),
        _in_lanes(regression.weights.T, _BLOCK),
    )
    lengths = size, size + 1, size, outputs, _BLOCK * outputs, _BLOCK * blocks
    shape = _Shape(
        size,
        outputs,
        featured,
        blocks,
        radial,
        float(regression.top),
        float(regression.softness),
        float(regression.reach),
    )
    return _regression.bind(_Regression(shape, tables, *(aligned(np.ones(n)) for n in lengths)))


class _Held(NamedTuple):
    size: int
    mixture: Routine
    regression: Routine | None
    cheap: Routine | None  # a user's model, which the regression then only corrects
    level: float
    ceiling: float
    log_floor: float
    walls: Pointer
    wall_count: int
    gradient: Pointer


@routine
def _held(data: _Held, address: int, gradient_address: int) -> float:
    point, size = pointer_at(address, np.float64), data.size
    base: float = call(data.mixture, address, gradient_address)
    if not present(data.regression):
        return base
    floor = base + data.log_floor
    for wall in range(data.wall_count):
        along = 0.0
        for axis in range(size):
            along += data.walls[wall * (size + 1) + axis] * point[axis]
        if along > data.walls[wall * (size + 1) + size]:
            return floor
    fitted = call(data.regression, address, address_of(data.gradient) if gradient_address else 0)
    if present(data.cheap):
        fitted += call(data.cheap, address)
    fitted -= data.level
    if not fitted > -np.inf:
        return floor
    whole = add_logs(floor, min(fitted, base + data.ceiling))
    if gradient_address and fitted < base + data.ceiling:
        gradient, share = pointer_at(gradient_address, np.float64), decay(fitted - whole)
        for axis in range(size):
            gradient[axis] += share * (data.gradient[axis] - gradient[axis])
    return whole


def surrogate_density(surrogate: Surrogate, cheap: Routine | None = None) -> Routine:
    size, walls = surrogate.mixture.means.shape[1], surrogate.walls
    held = _Held(
        size,
        mixture_density(surrogate.mixture),
        regression_density(surrogate.regression) if surrogate.regression else None,
        cheap,
        float(surrogate.level),
        float(surrogate.ceiling),
        math.log(surrogate.floor),
        aligned(np.zeros(1) if walls is None else walls),
        0 if walls is None else len(walls),
        aligned_zeros(size, np.float64),
    )
    return _held.bind(held)


class _Rows(NamedTuple):
    density: Routine
    points: Pointer
    out: Pointer


@routine
def _each_row(data: _Rows, count: int, size: int) -> float:
    for row in range(count):
        data.out[row] = call(data.density, address_of(data.points) + 8 * row * size, 0)
    return 0.0


def heights_of(density: Routine, points: np.ndarray) -> np.ndarray:
    rows = _Rows(density, np.ascontiguousarray(points, float), np.empty(len(points)))
    _each_row.bind(rows)(*points.shape)
    return np.asarray(rows.out)
