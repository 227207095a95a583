"""From poses on a few frames a second to landmarks on every frame.

A landmark's path is taken as a Gaussian process: smooth, and much like itself one stride earlier or later.
Other strides then fill in between the frames that were looked at, and show up a pose that is wrong or whose
legs have changed sides. How long a stride is, and whether there is one at all, is read from the legs.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from motionrec.pose.landmarks import LANDMARKS, LIMB_PAIRS, horse_size

SLOWEST_STRIDE = 1.9
"""Seconds. No horse walks more slowly."""
_USUAL_STRIDE = 0.75
_WINDOW_SECONDS, _WINDOW_POSES = 6, (60, 180)
"""What is smoothed together: several strides, and the least and the most poses. Windows overlap by half."""
_TRUNK = [
    index
    for index, name in enumerate(LANDMARKS)
    if name.endswith(("withers", "back", "croup", "shoulder", "hip", "coxae"))
]
_LEGS = LIMB_PAIRS[:, :, 1:]

# Spreads, as shares of the horse's size.
_NOISE = 0.012  # of a point that the network is sure of
_VOTING_NOISE = 0.03  # of any point, while the stride is sought
_DRIFT = 0.15  # of slow changes, as when the horse turns
_REPEATING = 0.07  # of what every stride does
_IRREGULAR = 0.02  # of what only one stride does
_STANDING = 0.02  # of legs that do not move

_SMOOTHNESS = 1.3  # of the repeating part; less allows finer detail within a stride
_MEMORY = 3.0  # strides over which that part changes
_IRREGULAR_STRIDES = 0.15  # how long the irregular part lasts
_OUTLIER = 2.0  # standard deviations, beyond which a point counts for less
_SIDE_TRUST = 0.5  # the weight of the network's left and right against smoothness
_SLOW_DOUBT = 0.2  # log-likelihood for each point, by which slow motion must win
_SWAPPED_STRIDES = (3, 6)  # how many in a row may have the wrong side at one phase
_SWAPPED_JOINTS = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 0], [0, 0, 1]])


class Paths(NamedTuple):
    points: Float[np.ndarray, "frames landmarks 2"]
    mass: Float[np.ndarray, "frames landmarks"]  # the network's, averaged over the nearest poses
    stride_seconds: float | None  # None if the legs repeat no movement


class _Kernel(NamedTuple):
    period: float  # seconds
    repeats: bool

    def __call__(self, first: np.ndarray, second: np.ndarray, drift: float = _DRIFT) -> np.ndarray:
        strides = np.abs(first[:, None] - second) / self.period
        reach = 5**0.5 * strides / _IRREGULAR_STRIDES
        irregular = (1 + reach + reach**2 / 3) * np.exp(-reach)  # Matern 5/2
        slow = drift**2 * np.exp(-0.5 * (strides / 2) ** 2)
        if not self.repeats:
            return slow + (_REPEATING**2 + _IRREGULAR**2) * irregular
        repeating = np.exp(-2 * (np.sin(np.pi * strides) / _SMOOTHNESS) ** 2 - 0.5 * (strides / _MEMORY) ** 2)
        return slow + _REPEATING**2 * repeating + _IRREGULAR**2 * irregular


def smooth_paths(
    times: Float[np.ndarray, " poses"],
    points: Float[np.ndarray, "poses landmarks 2"],
    mass: Float[np.ndarray, "poses landmarks"],
    twin_mass: Float[np.ndarray, "poses landmarks"],
    wanted: Float[np.ndarray, " frames"],
) -> Paths:
    """The landmarks at the seconds `wanted`, from the fields of `Pose`s at `times`. Both rise."""
    total = np.zeros((len(wanted), len(LANDMARKS), 3))
    weight = np.zeros(len(wanted))
    periods = []
    window = int(np.clip(round(_WINDOW_SECONDS * (len(times) - 1) / max(np.ptp(times), 1)), *_WINDOW_POSES))
    spare = max(len(times) - window, 0)
    for start in np.linspace(0, spare, int(np.ceil(2 * spare / window)) + 1).round().astype(int):
        rows = slice(start, start + window)
        first, last = times[rows][[0, -1]]
        ends = (first if start else -np.inf, last if rows.stop < len(times) else np.inf)
        frames = slice(*np.searchsorted(wanted, ends))
        paths = _smooth_window(times[rows], points[rows], mass[rows], twin_mass[rows], wanted[frames])
        share = np.minimum(wanted[frames] - first, last - wanted[frames]).clip(1e-3) ** 2
        total[frames] += share[:, None, None] * np.dstack([paths.points, paths.mass])
        weight[frames] += share
        periods += [paths.stride_seconds] if paths.stride_seconds else []
    total /= weight[:, None, None]
    return Paths(total[..., :2], total[..., 2], float(np.median(periods)) if periods else None)


def _smooth_window(
    times: np.ndarray, points: np.ndarray, mass: np.ndarray, twin_mass: np.ndarray, wanted: np.ndarray
) -> Paths:
    size = _trend(times, horse_size(points).clip(1), times)
    trunk_weights = mass[:, _TRUNK].mean(0) + 1e-6
    centre = np.einsum("tlc,l->tc", points[:, _TRUNK], trunk_weights / trunk_weights.sum())
    shape = (points - centre[:, None]) / size[:, None, None]
    noise = (_NOISE / (mass + twin_mass * np.isin(np.arange(len(LANDMARKS)), _LEGS)).clip(0.02, 1)) ** 2

    kernel = _likeliest_kernel(times, shape)
    covariance = kernel(times, times)
    orders = _orders(times / kernel.period)
    for left, right in _LEGS:
        apart = shape[:, left] - shape[:, right]
        odds = np.log(
            (mass[:, left] + 0.01)
            * (mass[:, right] + 0.01)
            / (twin_mass[:, left] + 0.01)
            / (twin_mass[:, right] + 0.01)
        )
        rows, joints = np.nonzero(_swaps(covariance, apart, noise[:, left] + noise[:, right], odds, orders))
        for values in (shape, noise):
            values[rows, left[joints]], values[rows, right[joints]] = (
                values[rows, right[joints]],
                values[rows, left[joints]],
            )

    middle = np.median(shape, 0)
    values = (shape - middle).transpose(1, 0, 2)
    doubt = np.ones(noise.shape).T
    for _ in range(4):
        precision = np.linalg.inv(covariance + (noise.T * doubt)[..., None] * np.eye(len(times)))
        weights = precision @ values
        diagonal = np.einsum("ltt->lt", precision)
        # How far each point is from where all the others put it, against the spread expected of that.
        missed = np.square(weights / diagonal[..., None]).sum(-1) / (1 / diagonal - noise.T * (doubt - 1))
        doubt = np.sqrt(doubt) * (missed / _OUTLIER**2).clip(1, 30)
    smooth = (kernel(wanted, times) @ weights).transpose(1, 0, 2) + middle

    moved = _between(times, centre, wanted)
    found = moved[:, None] + smooth * np.interp(wanted, times, size)[:, None, None]
    spacing = np.median(np.diff(times)) if len(times) > 1 else np.inf
    return Paths(found, _trend(times, mass, wanted, spacing), kernel.period if kernel.repeats else None)


def _trend(times: np.ndarray, values: np.ndarray, wanted: np.ndarray, seconds: float = 0.5) -> np.ndarray:
    weights = np.exp(-0.5 * ((wanted[:, None] - times) / seconds) ** 2) + 1e-30
    return weights / weights.sum(1, keepdims=True) @ values


def _between(times: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A natural cubic spline, which goes on straight beyond its ends."""
    if len(times) < 2:
        return values.repeat(len(wanted), 0)
    knots = times - times[0]

    def basis(at: np.ndarray) -> np.ndarray:
        return np.column_stack([np.abs(at[:, None] - knots) ** 3, np.ones(len(at)), at])

    system = np.vstack([basis(knots), np.pad(basis(knots)[:, -2:].T, ((0, 0), (0, 2)))])
    return basis(wanted - times[0]) @ np.linalg.solve(system, np.pad(values, ((0, 2), (0, 0))))


def _likeliest_kernel(times: np.ndarray, shape: np.ndarray) -> _Kernel:
    """Each coordinate of each leg votes for a period, unless it is more like noise, as when hidden."""
    legs = shape[:, _LEGS.ravel()].reshape(len(times), -1)
    legs = legs - _trend(times, legs, times, 1.0)
    irregular = _Kernel(_USUAL_STRIDE, False)
    if legs.std(0).max() < _STANDING:
        return irregular

    def costs(covariance: np.ndarray) -> np.ndarray:
        """Less the log-likelihood of each coordinate, at the scale that suits it best."""
        factor = np.linalg.cholesky(covariance + _VOTING_NOISE**2 * np.eye(len(times)))
        spreads = np.square(np.linalg.solve(factor, legs)).mean(0) + 1e-3
        return np.log(factor.diagonal()).mean() + 0.5 * np.log(spreads)

    noise = costs(np.zeros((len(times), len(times))))
    periods = np.geomspace(0.38, 8, 150)
    periods = periods[periods > 2.5 * np.median(np.diff(times))]  # shorter ones would be aliases
    # A stride in slow motion may be longer than the window, and must still not be taken for a short one.
    periods = periods[(periods < np.ptp(times) / 1.3) | (np.ptp(times) > 1.5 * SLOWEST_STRIDE)]
    kernels = [irregular, *(_Kernel(period, True) for period in periods)]

    def cost(kernel: _Kernel) -> float:
        # A period longer than any stride may be only drift, so it must be clearly better.
        doubt = _SLOW_DOUBT * (kernel.period > SLOWEST_STRIDE)
        return float(np.minimum(costs(kernel(times, times, drift=0)), noise).mean() + doubt)

    return min(kernels, key=cost)


def _orders(strides: np.ndarray) -> list[np.ndarray]:
    """The poses by time, and by phase within a few strides: a wrong side tends to recur in every stride."""
    return [np.arange(len(strides))] + [
        np.lexsort((shifted % 1, (shifted + start * span) // span))
        for span in _SWAPPED_STRIDES
        for start in (0, 0.5)
        for shifted in (strides, strides + 0.5)
    ]


def _swaps(
    covariance: np.ndarray, apart: np.ndarray, noise: np.ndarray, odds: np.ndarray, orders: list[np.ndarray]
) -> np.ndarray:
    """For each pose and joint of a pair of legs, whether left and right should change places.

    A swap negates `apart`. It must gain more in smoothness than the `odds` that the network set against it.
    The best run of poses in any of the `orders` is swapped, for all three joints or some, until none gains.
    """
    count, joints = odds.shape
    precision = np.linalg.inv(2 * covariance + (noise.T + 2 * _NOISE**2)[..., None] * np.eye(count))
    couplings = precision * np.einsum("sjc,tjc->jst", apart, apart)
    signs = np.ones((joints, count))
    for _ in range(count):
        signed = couplings * signs[:, :, None] * signs[:, None]
        alone = _SWAPPED_JOINTS @ (_SIDE_TRUST * odds.T * signs - 2 * signed.sum(2))
        together = np.tensordot(_SWAPPED_JOINTS, signed, 1)
        change, choice, run = min((_best_run(alone, together, order) for order in orders), key=itemgetter(0))
        if change > -1e-6:
            break
        signs[np.ix_(_SWAPPED_JOINTS[choice] == 1, run)] *= -1
    return signs.T < 0


def _best_run(
    alone: Float[np.ndarray, "choices poses"],
    together: Float[np.ndarray, "choices poses poses"],
    order: np.ndarray,
) -> tuple[float, int, np.ndarray]:
    """The swap that lowers the cost most: its change of cost, its choice of joints, and its poses."""
    own = np.pad(alone[:, order].cumsum(1), ((0, 0), (1, 0)))
    block = np.pad(together[:, order][:, :, order].cumsum(1).cumsum(2), ((0, 0), (1, 0), (1, 0)))
    corner = np.einsum("jtt->jt", block)
    change = own[:, None] - own[:, :, None] + 2 * (corner[:, None] + corner[:, :, None] - 2 * block)
    change = np.triu(change, 1)
    choice, start, stop = np.unravel_index(change.argmin(), change.shape)
    return float(change.min()), int(choice), order[start:stop]
