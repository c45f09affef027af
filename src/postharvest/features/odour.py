"""The fusion paper's odour and moisture features. No smoothing here looks ahead."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESPONSE_MINUTES = (15.0, 40.0)  # of the paper's hourly cycle: barn air enters, and the purge ends
CURVE_SMOOTHING_MINUTES = 0.5


def smooth_past(times: Floats, values: Floats, window: float) -> Floats:
    """At each time, the end of a straight line through the readings in the window before it.

    Unlike a trailing mean it does not lag behind a trend, so readings every ten seconds and readings every
    hour give the same feature. Times must not fall. A gap (NaN) stays a gap.
    """
    known = np.isfinite(values)
    smooth = np.full(len(values), np.nan)
    if not known.any():
        return smooth
    time, value = (times[known] - times[known][0]) / window, values[known]
    first = np.searchsorted(time, time - 1, side="right")
    terms = np.stack([np.ones_like(time), time, value, time * time, time * value])
    totals = np.pad(np.cumsum(terms, axis=1), ((0, 0), (1, 0)))
    sums = totals[:, 1:] - totals[:, first]
    _, mean_time, mean_value, mean_square, mean_product = sums / sums[0]
    # The small constant flattens the line where the readings span next to no time.
    slope = (mean_product - mean_time * mean_value) / (mean_square - mean_time**2 + 1e-4)
    smooth[known] = mean_value + slope * (time - mean_time)
    return smooth


def odour_integrals(
    minutes: Floats,
    curves: Floats,
    window: tuple[float, float] = RESPONSE_MINUTES,
    three_points: bool = False,
) -> Floats:
    """One integral per gas sensor (column) of its smoothed response, cropped to the window.

    `three_points` is the paper's equation 2, Simpson's rule over the whole window. A sensor whose readings
    leave a fifth of the window uncovered gives NaN.
    """
    start, end = window
    order = np.argsort(minutes, kind="stable")
    inside = order[(minutes[order] >= start) & (minutes[order] <= end)]
    integrals = np.full(curves.shape[1], np.nan)
    for sensor, curve in enumerate(curves[inside].T):
        time, known = minutes[inside], np.isfinite(curve)
        edges = np.concatenate([[start], time[known], [end]])
        if np.diff(edges).max() > (end - start) / 5:
            continue
        smooth = smooth_past(time[known], curve[known], CURVE_SMOOTHING_MINUTES)
        if three_points:
            points = np.interp([start, (start + end) / 2, end], time[known], smooth)
            integrals[sensor] = (end - start) / 6 * (points @ [1, 4, 1])
        else:
            integrals[sensor] = np.trapezoid(np.interp(edges, time[known], smooth), edges)
    return integrals
