"""A Gaussian process, an emulator or a network, as a compiled density."""

from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, pointer_at
from certmc.compute.memory import aligned
from certmc.compute.real_functions import logarithm
from certmc.compute.reals import read, root, total, write, zero_lanes
from certmc.compute.routine import Pointer, Routine, portable, routine
from certmc.kernels.posteriors.arrays import in_lanes, multiply
from certmc.surrogates.posteriors.frozen import Regression

_BLOCK = 32  # features at once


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
        in_lanes(regression.directions, _BLOCK),
        in_lanes(regression.biases, _BLOCK, 1.0),
        in_lanes(regression.weights.T, _BLOCK),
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
