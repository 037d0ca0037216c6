"""Tables 3 to 6 of Schoots & Cope (2023), to set beside a run's own figures."""

from collections.abc import Iterable

import numpy as np

from mi_ray.analysis.encoders import listed

# k -> mask -> the points that masking a quarter gains on Colorectal Histology, MNIST and Plant Village
CHANGES = {
    3: {"bottom": (2.8, 16.6, 8.1), "top": (-0.4, -12.7, -2.9), "random": (5.8, 6.5, 6.2)},
    5: {"bottom": (0.7, 22.2, 13.8), "top": (-3.4, -12.3, -13.3), "random": (5.1, 9.5, 9.8)},
    10: {"bottom": (-4.0, -3.3, -3.0), "top": (-4.8, -15.4, -21.3), "random": (3.9, -1.1, -3.1)},
    20: {"bottom": (-7.3, 0.7, -2.4), "top": (-13.6, -12.9, -12.0), "random": (-2.6, -0.6, -0.8)},
}


def published_leads(other: str, ks: Iterable[int]) -> np.ndarray:
    """[k, shifted set]: the lead of masking the lowest-entropy bits over `top`, `random` or `none`."""
    return np.array([np.subtract(CHANGES[k]["bottom"], CHANGES[k].get(other, 0.0)) for k in ks])


def published_text(other: str, run_ks: Iterable[int]) -> str:
    """For the values of k that were run. The lead depends much on k, so a mean over others would mislead."""
    shared = sorted(CHANGES.keys() & set(run_ks))
    ks = shared or list(CHANGES)
    leads, mean = published_leads(other, ks), published_leads(other, ks).mean()
    return (
        f"{mean:+.1f} points".replace("-", "−") + f" for k = {listed(list(map(str, ks)))}"
        f"{'' if shared else ', none of which ran here'}; ahead in {(leads > 0).sum()} of {leads.size} cells "
        "(Tables 3 to 6)"
    )
