"""Published test problems that are constrained, mixed or noisy, under their usual names.

Each function returns its value and its constraints, which hold where they are at most 0. A variable
is `(low, high)`, a `range` of whole numbers, or a list of options that have no order.
"""

from collections.abc import Callable
from math import cos, log, pi, sqrt
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    function: Callable
    variables: list
    best: float  # the lowest that is known
    noise: float = 0.0  # the standard deviation of what is added to each value


def welded_beam(h, length, t, b):
    load, span, young, shear = 6000, 14, 30e6, 12e6
    radius = sqrt(length**2 / 4 + ((h + t) / 2) ** 2)
    inertia = 2 * sqrt(2) * h * length * (length**2 / 12 + ((h + t) / 2) ** 2)
    direct, twist = load / (sqrt(2) * h * length), load * (span + length / 2) * radius / inertia
    stress = sqrt(direct**2 + direct * twist * length / radius + twist**2)
    buckling = (
        4.013 * young * t * b**3 / 6 / span**2 * (1 - t / (2 * span) * sqrt(young / shear / 4))
    )
    bar = 0.04811 * t * b * (span + length)
    return 1.10471 * h**2 * length + bar, [
        stress - 13600,
        6 * load * span / (b * t**2) - 30000,
        h - b,
        0.10471 * h**2 + bar - 5,
        0.125 - h,
        4 * load * span**3 / (young * t**3 * b) - 0.25,
        load - buckling,
    ]


def spring(wire, coil, turns):
    stress = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4) or 1e-12)
    return (turns + 2) * coil * wire**2, [
        1 - coil**3 * turns / (71785 * wire**4),
        stress + 1 / (5108 * wire**2) - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]


def g04(a, b, c, d, e):
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return value, [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w]


def g09(a, b, c, d, e, f, g):
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6
    return value + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g, [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]


def pressure_vessel(shell, head, radius, length):
    shell, head = shell / 16, head / 16
    cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return cost + 3.1661 * shell**2 * length + 19.84 * shell**2 * radius, [
        0.0193 * radius - shell,
        0.00954 * radius - head,
        1296000 - pi * radius**2 * length - 4 / 3 * pi * radius**3,
    ]


def speed_reducer(b, m, z, l1, l2, d1, d2):
    weight = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934)
    weight += 7.4777 * (d1**3 + d2**3) - 1.508 * b * (d1**2 + d2**2)
    return weight + 0.7854 * (l1 * d1**2 + l2 * d2**2), [
        27 / (b * m**2 * z) - 1,
        397.5 / (b * m**2 * z**2) - 1,
        1.93 * l1**3 / (m * z * d1**4) - 1,
        1.93 * l2**3 / (m * z * d2**4) - 1,
        sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (110 * d1**3) - 1,
        sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (85 * d2**3) - 1,
        m * z / 40 - 1,
        5 * m / b - 1,
        b / (12 * m) - 1,
        (1.5 * d1 + 1.9) / l1 - 1,
        (1.1 * d2 + 1.9) / l2 - 1,
    ]


def gear_train(a, b, c, d):
    return (1 / 6.931 - a * b / (c * d)) ** 2, []


def concrete_beam(steel, width, depth):
    strength = 180 + 7.375 * steel**2 / depth - steel * width
    return 29.4 * steel + 0.6 * width * depth, [width / depth - 4, strength]


def _three_functions(x, y):
    x, y = 2 * x, 2 * y
    rosenbrock = 100 * (y - x**2) ** 2 + (x - 1) ** 2
    camel = (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2
    beale = sum((c - x + x * y**k) ** 2 for k, c in enumerate((1.5, 2.25, 2.625), 1))
    return rosenbrock / 300, camel / 10, beale / 50


def func_2c(first, second, x, y):
    parts = _three_functions(x, y)
    return parts[first] + parts[min(second, 2)], []


def func_3c(first, second, third, x, y):
    rosenbrock, camel, beale = _three_functions(x, y)
    extra = (5 * camel, 2 * rosenbrock, 2 * beale, 3 * beale)[third]
    return func_2c(first, second, x, y)[0] + extra, []


def branin(x, y):
    valley = y - 5.1 * x**2 / (4 * pi**2) + 5 * x / pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(x) + 10, []


def log_goldstein_price(x, y):
    first = 1 + (x + y + 1) ** 2 * (19 - 14 * x + 3 * x**2 - 14 * y + 6 * x * y + 3 * y**2)
    second = 18 - 32 * x + 12 * x**2 + 48 * y - 36 * x * y + 27 * y**2
    return (log(first * (30 + (2 * x - 3 * y) ** 2 * second)) - 8.693) / 2.427, []


_HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def hartmann_6(*x):
    distances = (_HARTMANN_WIDTHS * (np.array(x) - _HARTMANN_CENTRES) ** 2).sum(axis=1)
    return float(-np.exp(-distances) @ [1, 1.2, 3, 3.2]), []


_REDUCER = [(2.6, 3.6), (0.7, 0.8), range(17, 29), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
_STEEL_AREAS = [6, 6.16, 6.32, 6.6, 7, 7.11, 7.2, 7.8, 7.9, 8, 8.4]
_PLANE = [(-1, 1)] * 2
PROBLEMS = {
    "welded beam": Problem(welded_beam, [(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)], 1.724852),
    "spring": Problem(spring, [(0.05, 2), (0.25, 1.3), (2, 15)], 0.01266523),
    "g04": Problem(g04, [(78, 102), (33, 45), *[(27, 45)] * 3], -30665.539),
    "g09": Problem(g09, [(-10, 10)] * 7, 680.630057),
    "pressure vessel": Problem(pressure_vessel, [range(1, 100)] * 2 + [(10, 200)] * 2, 6059.714),
    "speed reducer": Problem(speed_reducer, _REDUCER, 2994.471),
    "concrete beam": Problem(concrete_beam, [_STEEL_AREAS, range(28, 41), (5, 10)], 359.208),
    "gear train": Problem(gear_train, [range(12, 61)] * 4, 2.700857e-12),
    "Func-2C": Problem(func_2c, [[0, 1, 2], [0, 1, 2, 3, 4], *_PLANE], -0.2063257),
    "Func-3C": Problem(func_3c, [[0, 1, 2], [0, 1, 2, 3, 4], [0, 1, 2, 3], *_PLANE], -0.72214),
    "noisy Branin": Problem(branin, [(-5, 10), (0, 15)], 0.397887, 5),
    "noisy Goldstein-Price": Problem(log_goldstein_price, [(-2, 2)] * 2, -3.129126, 0.2),
    "noisy Hartmann-6": Problem(hartmann_6, [(0, 1)] * 6, -3.32237, 0.2),
}
