"""Redraw the pictures of docs/schedule.md from simulated data: `python -m benchmarks.schedule_pictures`."""

from pathlib import Path

import numpy as np

from postharvest.curing.schedule_file import read_schedule
from postharvest.features.leaf_colour import leaf_region
from postharvest.features.odour import CURVE_SMOOTHING_MINUTES, RESPONSE_MINUTES, smooth_past
from postharvest.reports.style import save_figure
from postharvest.simulation.barn import Loads
from postharvest.simulation.cures import curer_log
from postharvest.simulation.frames import draw_frame

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
LOG = curer_log(Loads.draw(12, 0))[0]


def draw_cures(figure):
    schedule, lengths = read_schedule(), LOG.groupby("cure").hour.max()
    bulbs, leaf = figure.subplots(2, sharex=True)
    hours = np.arange(0, schedule.hours, 0.5)
    preset = np.array([schedule.set_points(schedule.position_at(hour)) for hour in hours])
    bulbs.plot(hours, preset, color="0.6", linewidth=2.5, alpha=0.6, label=["the preset", "_"])
    for colour, name, cure in [
        ("C0", "the quickest load", lengths.idxmin()),
        ("C3", "the slowest", lengths.idxmax()),
    ]:
        rows = LOG[LOG.cure == cure]
        bulbs.plot(rows.hour, rows[["dry_bulb", "wet_bulb"]], color=colour, linewidth=1, label=[name, "_"])
        leaf.plot(
            rows.hour, rows.yellow_share, ":", rows.hour, rows.weight_loss, "-", color=colour, linewidth=1
        )
    bulbs.set(ylabel="dry- and wet-bulb, °C")
    leaf.set(xlabel="hour of the cure", ylabel="yellow (dotted) and\nweight lost, %")
    bulbs.legend()


def draw_features(figure):
    frame, random = draw_frame(1.0, 0.8), np.random.default_rng(0)
    photo, region, odour, moisture = figure.subplots(2, 2).ravel()
    photo.imshow(frame)
    region.imshow(np.where(leaf_region(frame)[:, :, None], frame, 255))
    photo.set(title="a frame", xticks=[], yticks=[])
    region.set(title="its K-means leaf region", xticks=[], yticks=[])
    minutes = np.arange(0, 60, 0.05)
    response = (1 - np.exp(-(minutes - 15).clip(0, 10) / 2)) * np.exp(-(minutes - 25).clip(0) / 4)
    curve = 0.3 + response + 0.04 * random.normal(size=len(minutes))
    inside = (minutes >= RESPONSE_MINUTES[0]) & (minutes <= RESPONSE_MINUTES[1])
    odour.plot(minutes, curve, color="0.7", linewidth=0.5)
    odour.fill_between(
        minutes[inside],
        smooth_past(minutes[inside], curve[inside], CURVE_SMOOTHING_MINUTES),
        alpha=0.6,
        zorder=3,
    )
    odour.set(title="an odour curve and its integral", xlabel="minute", ylim=0)
    rows = LOG[LOG.cure == LOG.cure[0]].iloc[50:110]
    moisture.plot(rows.hour, rows.stem_moisture, ".", color="0.6")
    moisture.plot(rows.hour, smooth_past(rows.hour.to_numpy(), rows.stem_moisture.to_numpy(), 4.5))
    moisture.set(title="smoothed stem moisture", xlabel="hour", ylabel="%")


if __name__ == "__main__":
    save_figure(draw_cures, (7.5, 4.4), PICTURES / "schedule-cures.png", "png", 100)
    save_figure(draw_features, (6.4, 4.6), PICTURES / "schedule-features.png", "png", 90)
