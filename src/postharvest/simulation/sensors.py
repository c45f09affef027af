"""What a simulated barn's instruments report: each has its own calibration error, drift and noise."""

import numpy as np

from postharvest.curing.humidity import Floats, relative_humidity
from postharvest.features.leaf_colour import COLOUR_NAMES, with_hsi
from postharvest.simulation.barn import RIPENESS, Barn

ODOUR_NAMES = tuple(f"odour_{number}" for number in range(1, 11))

# Green, yellow and brown leaf, when fresh and when dry.
_FRESH = np.array([[74.0, 122, 44], [204, 180, 52], [112, 72, 34]])
_DRIED = np.array([[104.0, 112, 58], [196, 138, 50], [98, 62, 36]])
# How each gas sensor answers to the green, cured and toasted smells, and to humidity.
_AFFINITY = np.array(
    [
        [0.9, 0.4, 0.2, 0.6, 0.3, 0.8, 0.5, 1.0, 0.7, 0.2],
        [0.6, 1.0, 0.5, 0.9, 0.7, 0.8, 1.0, 0.6, 0.9, 0.4],
        [0.9, 0.3, 0.8, 0.6, 0.2, 0.5, 0.4, 0.7, 0.6, 1.0],
        [0.04, 0.02, 0.06, 0.03, 0.05, 0.02, 0.01, 0.05, 0.03, 0.06],
    ]
)
# Standard deviations of the calibration error, of a week's drift and of the noise; then how many channels.
_ERRORS = {
    "bulbs": (0.15, 0.1, 0.1, 2),  # °C
    "yellow_share": (2.0, 2.0, 1.5, 1),  # points
    "weight_loss": (0.3, 1.0, 0.4, 1),  # points
    "stem_moisture": (1.0, 1.0, 1.5, 1),  # points
    "light": (0.04, 0.03, 0.01, 1),  # the rest are shares of the reading
    "tint": (0.01, 0.01, 0.004, 3),
    "odour": (0.06, 0.06, 0.03, len(ODOUR_NAMES)),
}


class Sensors:
    def __init__(self, barn: Barn, seed: int = 0) -> None:
        self.barn, self._random = barn, np.random.default_rng([seed, 1])
        count = len(barn.loads)
        self._bias, self._drift = (
            {
                name: sizes[part] * self._random.normal(size=(count, sizes[3]))
                for name, sizes in _ERRORS.items()
            }
            for part in (0, 1)
        )
        self._probed = self._random.integers(len(RIPENESS), size=(count, 2))  # the leaves that carry a pin

    def read(self) -> dict[str, Floats]:
        """One value per barn for each column of a cure log. Shares are in per cent."""
        barn = self.barn
        dry, wet = (np.stack([barn.dry, barn.wet], axis=1) + self._error("bulbs")).T
        shares = {
            "yellow_share": barn.yellow.mean(axis=1),
            "weight_loss": barn.water_lost * barn.loads.water,
            "stem_moisture": np.take_along_axis(barn.stem_moisture, self._probed, axis=1).mean(axis=1),
        }
        return {
            "dry_bulb": dry,
            "wet_bulb": wet,
            **{name: (100 * share + self._error(name)[:, 0]).clip(0, 100) for name, share in shares.items()},
            **dict(zip(COLOUR_NAMES, self._colour().T, strict=True)),
            **dict(zip(ODOUR_NAMES, self._odour().T, strict=True)),
        }

    def _error(self, name: str) -> Floats:
        noise = _ERRORS[name][2] * self._random.normal(size=self._bias[name].shape)
        return np.asarray(self._bias[name] + self._drift[name] * self.barn.hours[:, None] / 168 + noise)

    def _colour(self) -> Floats:
        barn = self.barn
        yellow, brown = barn.yellow.mean(axis=1), 1 - np.exp(-barn.brown - barn.scald).mean(axis=1)
        shares = np.stack([(1 - yellow) * (1 - brown), yellow * (1 - brown), brown], axis=1)[:, :, None]
        dryness = 1 - barn.blade.mean(axis=1)[:, None, None]
        gain = (1 + self._error("light")) * (1 + self._error("tint"))
        palette = with_hsi((_FRESH + dryness * (_DRIED - _FRESH)) * gain[:, None])
        mean = (shares * palette).sum(axis=1)
        between = (shares * (palette - mean[:, None]) ** 2).sum(axis=1)
        folds = (0.08 + 0.08 * dryness[:, 0]) * mean * [1, 1, 1, 0.3, 0.5, 1]  # curling leaf casts shadows
        spread = np.sqrt(between + folds**2) * (1 + 0.03 * self._random.normal(size=mean.shape))
        return np.concatenate([mean, spread], axis=1)

    def _odour(self) -> Floats:
        barn = self.barn
        volatility = 2 ** ((barn.dry - 45) / 10)
        green = 0.12 * (barn.alive * (1 - barn.yellow)).mean(axis=1)
        cured = 3 * ((1 - barn.alive) * barn.blade).mean(axis=1) * volatility
        toasted = 0.1 * volatility * np.maximum(1 - barn.stem_moisture / 0.5, 0).mean(axis=1)
        humidity = relative_humidity(barn.dry, barn.wet, barn.altitude) / 100
        smells = np.stack([green, cured, toasted, humidity], axis=1)
        return np.asarray((10 + 60 * smells @ _AFFINITY) * (1 + self._error("odour")))
