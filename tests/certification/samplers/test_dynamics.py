import numpy as np
import pytest

import certmc as mc


def action(q):
    return np.sum(q**2 / 2 + q**4 / 4 + np.roll(q, 1) * q / 3)


def force(q):
    return -(q + q**3 + (np.roll(q, 1) + np.roll(q, -1)) / 3)


def leapfrog(last=0.5, scale=1.0, force=force, flip=1):
    def integrate(q, p, step, steps):
        p += step / 2 * force(q)
        for number in range(steps, 0, -1):
            q += step * p
            p += step * force(q) * (1 if number > 1 else last)
        return scale * q, flip * p

    return integrate


def runge_kutta(q, p, step, steps):
    for _ in range(steps):
        q, p = q + step * (p + step / 2 * force(q)), p + step * force(q + step / 2 * p)
    return q, p


def failed(certificate):
    return {name for name, gate in certificate.gates.items() if gate.status == "fail"}


@pytest.mark.parametrize(
    "at", [0.0, np.zeros(3), [[1, 2], [0, -1]], lambda rng: rng.normal(size=200)]
)
def test_a_right_force_and_integrator_pass(at):
    assert mc.certify_force(force, action, at).passed
    assert mc.certify_integrator(leapfrog(), action, at, steps=3).passed
    assert mc.certify_integrator(leapfrog(flip=-1), action, at, steps=3).passed
    assert not mc.certify_force(lambda q: force(q) + 1e-2 * q**3, action, at).passed


@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_a_force_is_judged_in_any_units(unit):
    def judged(factor):
        return mc.certify_force(
            lambda q: factor * force(q / unit) / unit, lambda q: action(q / unit), [unit, -unit / 2]
        )

    assert judged(1).passed
    assert not judged(1 + 1e-5).passed
    assert "needs a minus sign" in str(judged(-1))


@pytest.mark.parametrize(
    ("integrate", "options", "gates"),
    [
        (leapfrog(last=0), {}, {"reversal", "order"}),
        (leapfrog(scale=1.0001), {}, {"reversal", "jacobian", "order"}),
        (leapfrog(force=lambda q: 1.01 * force(q)), {}, {"order"}),
        (leapfrog(), {"order": 4}, {"order"}),
        (runge_kutta, {}, {"reversal", "jacobian"}),
    ],
)
def test_each_fault_fails_its_own_gates(integrate, options, gates):
    assert failed(mc.certify_integrator(integrate, action, [0.3, -1.0, 0.7], **options)) == gates


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("integrate", "at", "options", "message"),
    [
        (leapfrog(), [1.0], {"step": 5}, "blows up"),
        (leapfrog(), [1.0], {"steps": 0}, "positive"),
        (leapfrog(), np.zeros(10_000), {}, "smaller system"),
        (leapfrog(), [np.nan], {}, "finite"),
        (leapfrog(), "here", {}, "real numbers"),
        (lambda q, p, step, steps: q, [1.0, 2.0], {}, "as a pair"),
    ],
)
def test_bad_input_is_named(integrate, at, options, message):
    with pytest.raises(mc.InputError, match=message):
        mc.certify_integrator(integrate, action, at, **options)
