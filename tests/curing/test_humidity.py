import psychrolib
import pytest

from postharvest.curing.humidity import humidity_ratio, relative_humidity


@pytest.mark.parametrize("altitude", [0, 800, 1900])
@pytest.mark.parametrize(("dry", "wet"), [(20, 12), (36, 35), (38, 38), (47, 38), (68, 43), (76.7, 35)])
def test_agrees_with_psychrolib(dry, wet, altitude):
    psychrolib.SetUnitSystem(psychrolib.SI)
    pressure = psychrolib.GetStandardAtmPressure(altitude)
    assert humidity_ratio(dry, wet, altitude) == pytest.approx(
        psychrolib.GetHumRatioFromTWetBulb(dry, wet, pressure)
    )
    expected = 100 * psychrolib.GetRelHumFromTWetBulb(dry, wet, pressure)
    assert relative_humidity(dry, wet, altitude) == pytest.approx(expected)


def test_thin_air_holds_more_water():
    assert humidity_ratio(38, 36, 1900) / humidity_ratio(38, 36) == pytest.approx(1.28, abs=0.015)


def test_a_wet_bulb_above_the_dry_bulb_is_saturation():
    assert relative_humidity(38, 38.4) == pytest.approx(100)
