"""A NumPy Generator whose every draw is a fork of the run in progress."""

import contextlib
import functools
import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from certmc.certification.samplers.run import Halt, Run, Variable
from certmc.certification.samplers.uniforms import Uniform, packed, plain

_normal_quantile = statistics.NormalDist().inv_cdf


class Brancher(np.random.Generator):
    """Each discrete draw is first made for real, so that NumPy judges the arguments, and sets the
    result's type and shape."""

    run: Run

    def __init__(self) -> None:
        self._bits = np.random.PCG64(0)
        super().__init__(self._bits)
        self._real = np.random.default_rng(0)

    @contextlib.contextmanager
    def sealed(self) -> Iterator[None]:
        """Halts if anything draws from the bits beneath."""
        unused = self._bits.state
        try:
            yield
        finally:
            if self._bits.state != unused:
                raise Halt("unenumerable", "it draws from rng without calling its methods")

    def refuse(self, what: str) -> NoReturn:
        self.run.halt("unenumerable", f"it uses {what}")

    @property
    def bit_generator(self) -> NoReturn:
        self.refuse("the generator's raw bits, as compiled code does")

    def __reduce__(self) -> NoReturn:
        self.refuse("a copy of the generator, which would repeat its draws")

    def __repr__(self) -> str:
        return "Generator(every branch)"

    __str__ = __repr__

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if np.dtype(dtype) != np.float64:
            self.refuse("single-precision uniforms, which bias a small chance")
        if out is None:
            return self._reals(self._uniform, size)
        out[...] = self._reals(self._uniform, out.shape)
        return out

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._reals(lambda low, high: low + (high - low) * self._uniform(), size, low, high)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        self._real.exponential(scale, size)
        return self._reals(lambda scale: -scale * self._uniform(math.log), size, scale)

    def standard_exponential(self, size: Any = None) -> Any:  # type: ignore[override]
        return self.exponential(1.0, size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._shifted(_normal_quantile, loc, scale, size)

    def standard_normal(self, size: Any = None) -> Any:  # type: ignore[override]
        return self.normal(size=size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._shifted(_logit, loc, scale, size)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        like = self._real.integers(low, high, size, dtype, endpoint)
        return _filled(
            like,
            lambda low, high: int(low) + self.run.integer(int(high) - int(low) + endpoint),
            *((0, low) if high is None else (low, high)),
        )

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(n: int, p: float) -> int:
            if n > 1000:
                self.run.halt("too large", f"one draw has {n + 1:,} outcomes")
            chances = (math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1))
            return self.run.choose(tuple(map(float, chances)))

        return _filled(self._real.binomial(n, p, size), draw, n, plain(p))

    def geometric(self, p: Any, size: Any = None) -> Any:
        def draw(p: float) -> int:
            trials = 1
            while self.run.choose((float(p), float(1 - p))):
                trials += 1
            return trials

        return _filled(self._real.geometric(p, size), draw, plain(p))

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        counts = 0 * self._real.multinomial(n, pvals, size)
        if np.ndim(n) or np.ndim(pvals) > 1:
            self.refuse("rng.multinomial with several laws at once")
        leading = np.asarray(pvals, float)[:-1].tolist()  # NumPy gives the last what is left
        chances = (*leading, max(0.0, 1 - math.fsum(leading)))
        for row in counts.reshape(-1, len(chances)):
            for _ in range(n):
                row[self.run.choose(chances)] += 1
        return counts

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        self._real.choice(a, size, replace, p, axis, shuffle)
        if not (replace or shuffle):
            self.refuse("rng.choice with shuffle=False, whose order NumPy does not define")
        items = np.asarray(a)
        left = list(range(items.shape[axis] if items.ndim else int(a)))
        weights = None if p is None else np.asarray(p, float).tolist()

        def draw() -> int:
            if weights is None:
                place = self.run.integer(len(left))
            else:
                total = math.fsum(weights[each] for each in left)
                place = self.run.choose(tuple(weights[each] / total for each in left))
            return left[place] if replace else left.pop(place)

        chosen = draw() if size is None else _filled(np.empty(size, np.int64), draw)
        return items.take(chosen, axis) if items.ndim else chosen

    def permutation(self, x: Any, axis: int = 0) -> Any:
        self._real.permutation(x, axis)
        items = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        return items.take(self._order(items.shape[axis]), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
        else:
            for place, item in enumerate([x[each] for each in self._order(len(x))]):
                x[place] = item

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        items = np.asarray(x)
        result = items.copy() if out is None else out
        if axis is None:
            result[...] = self.permutation(items.ravel()).reshape(items.shape)
        else:
            result[...] = np.apply_along_axis(self.permutation, axis, items)
        return result

    def _order(self, count: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self.run.integer(len(left))) for _ in range(count)]

    def _uniform(self, monotone: Callable[[float], float] | None = None) -> Any:
        drawn = self.run.uniform()
        if isinstance(drawn, Variable):
            return Uniform(drawn).then(monotone) if monotone else Uniform(drawn)
        return monotone(drawn) if monotone else drawn

    def _shifted(self, quantile: Callable[[float], float], loc: Any, scale: Any, size: Any) -> Any:
        self._real.normal(loc, scale, size)
        return self._reals(
            lambda loc, scale: loc + scale * self._uniform(quantile), size, loc, scale
        )

    def _reals(self, draw: Callable[..., Any], size: Any, *parameters: Any) -> Any:
        if size is None and not any(map(np.ndim, parameters)):
            return draw(*map(float, parameters))
        shapes = map(np.shape, parameters) if size is None else [size]
        shape = np.broadcast_shapes(*shapes)
        columns = [np.broadcast_to(each, shape).flat for each in parameters]
        rows = zip(range(math.prod(shape)), *columns, strict=True)
        return packed([draw(*map(float, row[1:])) for row in rows], shape)


def _logit(value: float) -> float:
    return math.log(value / (1 - value))


def _filled(like: Any, draw: Callable[..., int], *parameters: Any) -> Any:
    """Draws with the type and the shape of `like`."""
    if not isinstance(like, np.ndarray):
        return type(like)(draw(*parameters))
    rows: Any = np.broadcast(like, 0, *parameters)
    return np.array([draw(*row[2:]) for row in rows], like.dtype).reshape(like.shape)


def _refusal(name: str, self: Brancher, *arguments: Any, **options: Any) -> NoReturn:
    self.refuse(f"rng.{name}")


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name not in vars(Brancher):
        setattr(
            Brancher,
            _name,
            property(lambda self, name=_name: functools.partial(_refusal, name, self)),  # type: ignore[misc]
        )
