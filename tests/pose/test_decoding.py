import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionrec.pose.crops import SIDE, Crop, View
from motionrec.pose.decoding import find_peaks
from motionrec.pose.landmarks import LANDMARKS, MIRRORED, relative_errors, share_correct
from motionrec.pose.network import HeadOutput, PoseHead

LEFT, RIGHT = (LANDMARKS.index(f"{side}_fore_hoof") for side in ("left", "right"))


def blob(x, y):
    cells = (torch.arange(54) + 0.5) / 54
    values = torch.exp(-((cells - x) ** 2 + (cells[:, None] - y) ** 2) * 54**2 / 1.3)
    return values / values.sum()


@pytest.mark.parametrize(("shares", "right_x"), [((0.7, 0.55), 0.6), ((0.99, 0.97), 0.3)])
def test_two_legs_share_a_place_only_if_the_maps_insist(shares, right_x):
    heat = blob(0.5, 0.5).repeat(1, len(LANDMARKS), 1, 1)
    for landmark, share in zip((LEFT, RIGHT), shares, strict=True):
        heat[0, landmark] = share * blob(0.3, 0.81) + (1 - share) * blob(0.6, 0.81)
    peaks = find_peaks(heat)
    np.testing.assert_allclose(peaks.points[0, [LEFT, RIGHT]], [[0.3, 0.81], [right_x, 0.81]], atol=0.002)
    assert peaks.mass[0, LEFT] == pytest.approx(shares[0], abs=0.02)


@torch.no_grad()
def test_mirroring_an_output_flips_its_maps_and_exchanges_left_and_right():
    output = PoseHead(8, 4, width=8).eval()(torch.randn(2, 4, 4, 8))
    mirrored = output.mirrored()
    expected = output.heat_maps(output.heading)[0][:, MIRRORED].flip(-1)
    torch.testing.assert_close(mirrored.heat_maps(mirrored.heading)[0], expected)


@given(st.integers(20, 600), st.integers(20, 600), st.floats(0.2, 0.8))
def test_a_crop_shows_a_point_where_it_says_it_does(width, height, share):
    image = np.zeros((700, 700, 3), np.uint8)
    x, y = round(60 + share * width), round(60 + share * height)
    image[y - 2 : y + 3, x - 2 : x + 3, 0] = 255
    crop = Crop.around(np.array([60.0, 60, 60 + width, 60 + height]))
    cut = crop.cut(image).astype(float)
    red = cut[..., 0] * (cut[..., 1] == 0)
    red[red < 10] = 0
    centre = (np.indices(red.shape)[::-1] * red).sum((1, 2)) / red.sum()
    np.testing.assert_allclose(crop.to_pixels((centre + 0.5) / SIDE), [x, y], atol=0.3)


@pytest.mark.parametrize("widening", [0.9, 1.12])
def test_a_wider_view_is_brought_back_to_the_plain_crop(widening):
    image = (255 * np.exp(-np.square(np.indices((400, 400)).T - [150, 260]).sum(-1) / 800)).astype(np.uint8)
    crop = Crop.around(np.array([100.0, 100, 300, 300]))
    plain, wide = (
        torch.tensor(crop.shown(np.dstack([image] * 3), view)[None, ..., 0] / 255)
        for view in (View(), View(False, widening))
    )
    back = HeadOutput(wide[None], wide, wide, wide).enlarged(widening)
    assert (back.maps[0] - plain)[:, 20:-20, 20:-20].abs().max() < 0.02 < (wide - plain).abs().max()


def test_a_missing_answer_is_wrong_and_a_missing_label_is_not_counted():
    true = np.array([[0, 0], [100, 0], [50, 50], [np.nan, np.nan]])
    found = np.array([[4, 0], [100, 6], [np.nan, np.nan], [0, 0]])
    assert share_correct(relative_errors(found, true)) == pytest.approx(1 / 3)
