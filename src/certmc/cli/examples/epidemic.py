"""The functions that epidemic.toml names. Each takes the parameters as an array."""

import numpy as np

POPULATION, DAYS, STEPS_A_DAY = 800.0, 14, 20


def infected(parameters: np.ndarray) -> list[float]:
    """How many are ill at the end of each day, in the susceptible-infected-recovered model."""
    contact, recovery, ill = parameters.tolist()
    susceptible, history = POPULATION - ill, []
    for _ in range(DAYS):
        for _ in range(STEPS_A_DAY):
            caught = contact * susceptible * ill / POPULATION / STEPS_A_DAY
            susceptible, ill = susceptible - caught, ill + caught - recovery * ill / STEPS_A_DAY
        history.append(ill)
    return history


def log_prior(parameters: np.ndarray) -> float:
    """Exponential, with means of 2, 1 and 5."""
    return -float(parameters @ np.array([1 / 2, 1, 1 / 5]))
