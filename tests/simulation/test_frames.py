import numpy as np
import pandas as pd

from postharvest.simulation.frames import DRYNESS, YELLOW, draw_frame, simulate


def test_a_frame_shows_its_yellow_share_light_and_steam():
    def yellow_share(frame):
        return np.mean(frame[..., 0] > 0.88 * frame[..., 1])

    shares = [yellow_share(draw_frame(share, 0.1)) for share in (0.1, 0.5, 0.9)]
    np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=0.15)
    assert draw_frame(0.5, 0.1, light=0.04).max() < 25
    assert draw_frame(0.5, 0.1, steam=0.8)[..., 2].mean() > 2 * draw_frame(0.5, 0.1)[..., 2].mean()


def test_the_last_stages_look_alike():
    colours = np.array([draw_frame(*state).mean((0, 1)) for state in zip(YELLOW, DRYNESS, strict=True)])
    steps = np.linalg.norm(np.diff(colours, axis=0), axis=1)
    assert steps[7:].mean() < steps[:6].mean() / 2


def test_the_sheets_agree_and_the_seed_decides_them(tmp_path):
    sheets = [
        simulate(tmp_path / name, seed, cures=2, minutes=240, width=32)
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    ]
    assert sheets[0].read_bytes() == sheets[1].read_bytes() != sheets[2].read_bytes()
    frames = pd.read_csv(sheets[0], parse_dates=["time"])
    starts = pd.read_csv(sheets[0].parent / "starts.csv", parse_dates=["start"])
    labelled = pd.merge_asof(frames, starts, left_on="time", right_on="start", by="cure")
    assert labelled["stage_x"].equals(labelled["stage_y"])
    assert frames.groupby("cure")["hour"].max().nunique() == 2
    assert all((sheets[0].parent / name).is_file() for name in frames["photo"])
