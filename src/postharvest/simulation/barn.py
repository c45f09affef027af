"""Simulated flue-curing barns, from heat and water balances. docs/simulated-barn.md lists the assumptions.

Every array has one row per barn, so that hundreds of loads cure in one pass. Water is in kilograms per
kilogram of solids.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from postharvest.curing.humidity import (
    Floats,
    humidity_ratio,
    ratio_of_vapour,
    saturation_pressure,
    vapour_of_ratio,
)

LONGEST_STEP = 0.5  # hours

VOLUME = 76.0  # m³: 8 x 2.7 x 3.5
AIR_DENSITY = 1.1  # kg/m³
LEAST_AIR, MOST_AIR = (changes * VOLUME * AIR_DENSITY for changes in (2, 65))  # kg/h: damper shut, and open
LATENT_HEAT = 2400.0  # kJ/kg
MIDRIB_ENERGY = 56_600 / 8.314  # activation energy over the gas constant, in K
MIDRIB_SOLIDS, MIDRIB_WATER = 0.28, 0.36  # the midrib's share of a fresh leaf
CRITICAL_WATER = 3.25 / 5.67  # drying slows at 3.25 kg/kg in leaf that began at 85% water
SCALD_FROM = (107 - 32) / 1.8

# The leaf in a barn is not all alike: three degrees of ripeness, each in three places in the air stream.
RIPENESS = np.repeat([0.85, 1.0, 1.18], 3)
EXPOSURE = np.tile([0.88, 1.0, 1.12], 3)


@dataclass(frozen=True)
class Constants:
    # Fitted to published figures, by `python -m benchmarks.barn_fit`.
    blade_drying: float = 0.00197  # share of the fresh water, per hour and °C between the bulbs
    falling_power: float = 0.908  # the shape of the falling-rate period
    midrib_drying: float = 0.109  # per hour at 65 °C
    yellowing: float = 0.0727  # per hour at the best temperature
    respiration: float = 29.1  # kJ per hour and kg of living solids at 38 °C
    walls: float = 0.153  # kW/K
    # Assumed.
    scalding: float = 0.03  # per hour and °C above 107 °F, in fully turgid leaf
    browning: float = 0.06  # per hour at 45 °C, in wet blade whose cells have died
    starving: float = 4.7  # cells run out of sugar after this many times the work that turns them half yellow

    def off_by(self, share: float, seed: int) -> "Constants":
        """Every constant moved up or down, at random, by this share."""
        signs = np.random.default_rng(seed).choice([-1, 1], len(fields(self)))
        moved = zip(fields(self), signs, strict=True)
        return replace(
            self, **{item.name: getattr(self, item.name) * (1 + share * sign) for item, sign in moved}
        )


@dataclass(frozen=True)
class Loads:
    mass: Floats  # kg, fresh
    water: Floats  # share of the fresh mass
    ripeness: Floats  # yellowing speed, 1 for a typical load
    openness: Floats  # drying speed from the leaf's thickness and the packing, 1 for a typical load
    outside: Floats  # °C
    outside_humidity: Floats  # share of saturation

    @staticmethod
    def typical(count: int = 1) -> "Loads":
        return Loads(*(np.full(count, value) for value in (4500.0, 0.85, 1.0, 1.0, 23.0, 0.75)))

    @staticmethod
    def draw(count: int, seed: int) -> "Loads":
        """Leaf from the top of the stalk is drier and thicker, and both yellows and dries more slowly."""
        random = np.random.default_rng(seed)
        lowness, mass = random.uniform(-1, 1, count), random.uniform(3500, 5000, count)
        ripeness = np.exp(0.2 * lowness + 0.22 * random.normal(size=count).clip(-2.5, 2.5))
        packing = np.sqrt(4500 / mass) * np.exp(0.1 * random.normal(size=count).clip(-2.5, 2.5))
        outside, humidity = random.uniform(18, 28, count), random.uniform(0.6, 0.9, count)
        return Loads(
            mass, 0.85 + 0.05 * lowness, ripeness, np.exp(0.15 * lowness) * packing, outside, humidity
        )

    def repeated(self, times: int) -> "Loads":
        return Loads(*(np.tile(getattr(self, item.name), times) for item in fields(self)))

    def __len__(self) -> int:
        return len(self.mass)


@dataclass(frozen=True)
class Outcome:
    """Shares of each load. A leaf can have several faults, so `spoiled` is less than their sum."""

    spoiled: Floats
    green: Floats
    scalded: Floats
    browned: Floats
    wet_stem: Floats
    fuel: Floats  # MJ of heat per kg of solids
    hours: Floats


def _rise(values: Floats, start: float, end: float) -> Floats:
    """0 up to `start`, 1 from `end`, and a straight line between."""
    return np.clip((values - start) * (1 / (end - start)), 0.0, 1.0)


class Barn:
    """The true state of the air and the leaf. Advice sees it only through `sensors.Sensors`."""

    def __init__(self, loads: Loads, constants: Constants | None = None, altitude: float = 0.0) -> None:
        self.loads, self.constants, self.altitude = loads, constants or Constants(), altitude
        count = len(loads)
        self.solids = loads.mass * (1 - loads.water)
        self.fresh_water = loads.water / (1 - loads.water)
        self.outside_ratio = ratio_of_vapour(
            loads.outside_humidity * saturation_pressure(loads.outside), altitude
        )
        self.dry, self.wet = loads.outside.copy(), loads.outside - 1.0
        self.hours, self.heat, self.own_heat, self.air_changes = np.zeros((4, count))
        # Per kind of leaf. Blade and midrib hold these shares of the water that they began with.
        self.blade, self.midrib, self.alive = np.ones((3, count, len(RIPENESS)))
        self.ageing, self.scald, self.brown = np.zeros((3, count, len(RIPENESS)))

    @property
    def yellow(self) -> Floats:
        """Per kind of leaf: slow to begin, quick in the middle, and slow to finish along the veins."""
        cubed = self.ageing * self.ageing * self.ageing
        return cubed / (1 + cubed)

    @property
    def water_lost(self) -> Floats:
        """The share of the fresh leaf's water that has gone."""
        return np.asarray(1 - ((1 - MIDRIB_WATER) * self.blade + MIDRIB_WATER * self.midrib).mean(axis=1))

    @property
    def stem_moisture(self) -> Floats:
        """Per kind of leaf, as a share of the midrib's mass."""
        water = self.midrib * self.fresh_water[:, None] * (MIDRIB_WATER / MIDRIB_SOLIDS)
        return water / (1 + water)

    def step(self, dry: ArrayLike, wet: ArrayLike, hours: ArrayLike) -> None:
        """Run at these set-points for so many hours. Each is one number, or one per barn."""
        dry_set, wet_set, span = (np.asarray(value, dtype=np.float64) for value in (dry, wet, hours))
        parts = max(int(np.ceil(span.max() / LONGEST_STEP)), 1)
        for _ in range(parts):
            self._advance(dry_set, wet_set, np.broadcast_to(span / parts, self.hours.shape))

    def _advance(self, dry_set: Floats, wet_set: Floats, hours: Floats) -> None:
        # There is a heater but no cooler, and the barn follows it within about half an hour.
        warming = (np.maximum(dry_set, self.loads.outside) - self.dry) * (1 - np.exp(-hours / 0.4))
        self.dry = self.dry + warming
        wanted = np.minimum(wet_set + np.minimum(self.dry - dry_set, 0), self.dry - 0.2)
        floor = self._equilibrium()
        pace = self._drying_pace(floor)
        wet, ratio = self._ventilate(wanted, pace.mean(axis=1) * self.fresh_water * self.solids)
        self.wet = np.where(hours > 0, wet, self.wet)
        lost_before = self.water_lost
        self._dry_leaf(pace * ((self.dry - wet) * hours)[:, None], floor, hours)
        evaporated = (self.water_lost - lost_before) * self.fresh_water * self.solids
        self._age_leaf(hours[:, None])

        aired = np.clip(
            evaporated / np.maximum(ratio - self.outside_ratio, 1e-4),
            LEAST_AIR * hours,
            MOST_AIR * hours,
        )
        self.air_changes = aired / (VOLUME * AIR_DENSITY * np.maximum(hours, 1e-9))
        own = (
            self.constants.respiration
            * self.solids
            * self.alive.mean(axis=1)
            * 2 ** ((self.dry - 38) / 10)
            * hours
        )
        leaks = (1.03 * aired + 3600 * self.constants.walls * hours) * (self.dry - self.loads.outside)
        capacity = self.solids * (1.4 + 4.19 * self.fresh_water * (1 - lost_before))
        self.heat = self.heat + np.maximum(LATENT_HEAT * evaporated + leaks + capacity * warming - own, 0)
        self.own_heat, self.hours = self.own_heat + own, self.hours + hours

    def _equilibrium(self) -> Floats:
        """The share of the blade's fresh water that this air leaves in it (Oswin's form of isotherm)."""
        vapour = vapour_of_ratio(humidity_ratio(self.dry, self.wet, self.altitude), self.altitude)
        humidity = np.minimum(vapour / saturation_pressure(self.dry), 0.97)
        return np.asarray(0.13 * (humidity / (1 - humidity)) ** 0.6 / self.fresh_water)[:, None]

    def _drying_pace(self, floor: Floats) -> Floats:
        """The share of the fresh water that leaves per hour and per °C between the bulbs."""
        wetness = (
            np.clip((self.blade - floor) / (CRITICAL_WATER - floor), 0, 1) ** self.constants.falling_power
        )
        return np.asarray(self.constants.blade_drying * self.loads.openness[:, None] * EXPOSURE * wetness)

    def _ventilate(self, wanted: Floats, supply: Floats) -> tuple[Floats, Floats]:
        """The wet-bulb that the damper achieves, and that air's humidity ratio.

        `supply` is the leaf's evaporation in kg/h per °C between the bulbs. Where the damper is at an end of
        its travel, the wet-bulb settles where the air carries off just what the leaf gives.
        """
        wet = wanted
        for _ in range(2):  # Newton's method; the balance is nearly linear
            ratio = humidity_ratio(self.dry, wet, self.altitude)
            given, gain = supply * (self.dry - wet), np.maximum(ratio - self.outside_ratio, 1e-4)
            needed = supply * (self.dry - wanted) / gain
            air = np.clip(needed, LEAST_AIR, MOST_AIR)
            slope = 0.056 * (ratio + 0.0004 * (self.dry - wet)) + 0.0004
            wet = np.minimum(wet + (given - air * gain) / (supply + air * slope), self.dry - 0.1)
        return wet, humidity_ratio(self.dry, wet, self.altitude)

    def _dry_leaf(self, evaporation: Floats, floor: Floats, hours: Floats) -> None:
        """The blade loses water to the air; the midrib follows it, by diffusion."""
        self.blade = np.maximum(self.blade - evaporation / (1 - MIDRIB_WATER), np.minimum(floor, self.blade))
        rate = self.constants.midrib_drying * np.exp(MIDRIB_ENERGY * (1 / 338.15 - 1 / (self.dry + 273.15)))
        share = (1 - np.exp(-rate * self.loads.openness * hours))[:, None]
        self.midrib = self.midrib - share * EXPOSURE * np.maximum(self.midrib - self.blade, 0)

    def _age_leaf(self, hours: Floats) -> None:
        constants, dry = self.constants, self.dry[:, None]
        # Yellowing is the work of living cells: heat and drying both end it, and fix whatever green is left.
        warmth = 2 ** ((np.minimum(dry, 40) - 40) / 10) * (1 - _rise(dry, 43, 52))
        work = constants.yellowing * self.loads.ripeness[:, None] * warmth * hours
        self.ageing = self.ageing + work * RIPENESS * self.alive * _rise(self.blade, 0.2, 0.5)
        starved = _rise(self.ageing, constants.starving, 1.25 * constants.starving)
        dying = 0.03 * np.maximum(dry - 44, 0) + 0.3 * (1 - _rise(self.blade, 0.15, 0.35))
        self.alive = self.alive * np.exp(-dying * hours)
        turgid = _rise(self.blade, 0.55, 0.85)
        self.scald = self.scald + constants.scalding * np.maximum(dry - SCALD_FROM, 0) * hours * turgid
        # Cells that die while the blade is wet let its polyphenols oxidise.
        leaking = np.maximum(starved, 1 - self.alive) * _rise(self.blade, 0.3, 0.6)
        self.brown = self.brown + constants.browning * 2 ** ((dry - 45) / 10) * hours * leaking

    def outcome(self) -> Outcome:
        """What would come out if the cure ended now."""
        faults = [
            _rise(1 - self.yellow, 0.05, 0.25),
            1 - np.exp(-self.scald),
            1 - np.exp(-self.brown),
            _rise(self.stem_moisture, 0.18, 0.35),
        ]
        sound = np.prod([1 - fault for fault in faults], axis=0).mean(axis=1)
        green, scalded, browned, wet_stem = (fault.mean(axis=1) for fault in faults)
        return Outcome(
            1 - sound, green, scalded, browned, wet_stem, self.heat / 1000 / self.solids, self.hours
        )
