"""The overlap sets of equation 14: where a super-state's samples stray into its nearest rival's."""

from collections.abc import Sequence

import numpy as np

from hil.messages import Floats


def overlap_set(domain: Floats, centre: Floats, rival: Floats) -> Floats:
    """The samples between the centres but nearer the rival's, as boosting would pick; a tenth at most."""
    to_rival = np.linalg.norm(domain - rival, axis=1)
    to_own = np.linalg.norm(domain - centre, axis=1)
    strays = np.flatnonzero((to_rival < to_own) & (to_own <= np.linalg.norm(rival - centre)))
    chosen: Floats = domain[strays[np.argsort(to_rival[strays], kind="stable")][: len(domain) // 10]]
    return chosen


def separations(domains: Sequence[Floats], centres: Floats) -> Floats:
    """Per super-state, mean(K_c) - Kⱼ: how far separability moves its target. Zero without overlap."""
    shifts = np.zeros_like(centres)
    for state, domain in enumerate(domains):
        distance = np.linalg.norm(centres - centres[state], axis=1)
        distance[state] = np.inf
        rival = centres[distance.argmin()]
        strays = overlap_set(domain, centres[state], rival)
        if len(strays):
            shifts[state] = strays.mean(axis=0) - rival
    return shifts
