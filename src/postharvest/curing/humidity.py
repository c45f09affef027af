"""Humidity from the two bulbs, in °C above 0 (ASHRAE Handbook of Fundamentals 2017, chapter 1)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

WATER_TO_AIR = 0.621945  # ratio of their molar masses


def air_pressure(altitude: float = 0.0) -> float:
    """The standard atmosphere, in Pa, at an altitude in metres."""
    return float(101325.0 * (1 - 2.25577e-5 * altitude) ** 5.2559)


def saturation_pressure(temperature: ArrayLike) -> Floats:
    """Vapour pressure over liquid water, in Pa."""
    kelvin = np.asarray(temperature, dtype=np.float64) + 273.15
    polynomial = 1.3914993 + kelvin * (-4.8640239e-2 + kelvin * (4.1764768e-5 - 1.4452093e-8 * kelvin))
    return np.asarray(np.exp(polynomial - 5800.2206 / kelvin + 6.5459673 * np.log(kelvin)))


def ratio_of_vapour(vapour_pressure: ArrayLike, altitude: float = 0.0) -> Floats:
    """Kilograms of water per kilogram of dry air at this vapour pressure."""
    vapour = np.asarray(vapour_pressure, dtype=np.float64)
    return WATER_TO_AIR * vapour / (air_pressure(altitude) - vapour)


def vapour_of_ratio(ratio: Floats, altitude: float = 0.0) -> Floats:
    return air_pressure(altitude) * ratio / (WATER_TO_AIR + ratio)


def humidity_ratio(dry: ArrayLike, wet: ArrayLike, altitude: float = 0.0) -> Floats:
    """Kilograms of water per kilogram of dry air. A wet-bulb above the dry-bulb counts as saturated air."""
    dry_bulb = np.asarray(dry, dtype=np.float64)
    wet_bulb = np.minimum(np.asarray(wet, dtype=np.float64), dry_bulb)
    saturated = ratio_of_vapour(saturation_pressure(wet_bulb), altitude)
    heat = (2501.0 - 2.326 * wet_bulb) * saturated - 1.006 * (dry_bulb - wet_bulb)
    return np.asarray(np.maximum(heat / (2501.0 + 1.86 * dry_bulb - 4.186 * wet_bulb), 0.0))


def relative_humidity(dry: ArrayLike, wet: ArrayLike, altitude: float = 0.0) -> Floats:
    """Per cent."""
    return 100 * vapour_of_ratio(humidity_ratio(dry, wet, altitude), altitude) / saturation_pressure(dry)
