import numpy as np
import pytest

from sdm_maxent import InputError
from sdm_maxent.scenarios.checks import check_members

RNG = np.random.default_rng(0)
RAIN, HEAT = RNG.lognormal(7, 0.8, 500), RNG.normal(1, 6, 500)


def members(base, changes, apply=np.multiply):
    noise = RNG.normal(1, 0.05, (len(changes), len(base)))
    return {f"m{at}": apply(base, change) * noise[at] for at, change in enumerate(changes)}


@pytest.mark.parametrize("factors", [(1, 0.4), (0.85, 0.4, 0.9), (1.1, 2.5, 0.9, 1, 0.8)])
def test_a_member_on_another_scale_is_named(factors):
    with pytest.raises(InputError, match="member m1 is far out of line"):
        check_members("rain", members(RAIN, factors), RAIN)


def test_a_band_of_something_else_is_named():
    with pytest.raises(InputError, match="member other"):
        check_members("heat", members(HEAT, (1, 2, 3), np.add) | {"other": RAIN}, None)


def test_climate_models_may_disagree():
    check_members("rain", members(RAIN, (0.7, 1, 1.05, 1.35)), RAIN)
    check_members("heat", members(HEAT, (1.5, 1.6, 1.7, 7), np.add), HEAT)
