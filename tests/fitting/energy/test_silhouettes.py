import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionrec import InputError
from motionrec.core.masks import Masks, mask_iou, trace
from motionrec.fitting.energy.outlines import sample_outline
from motionrec.fitting.energy.raster import match_outlines, silhouette
from motionrec.fitting.energy.soft_silhouette import soft_silhouette
from motionrec.io.video.masks import annotated_frames, read_masks
from motionrec.report.mesh import draw_mesh

DISC = np.hypot(*np.ogrid[-40:40, -50:50]) <= 25


@given(st.integers(0, 1000))
def test_outlines_give_the_mask_back(seed):
    mask = cv2.blur(np.random.default_rng(seed).random((30, 40)), (5, 5)) > 0.5
    assert np.array_equal(Masks([trace(mask)], (40, 30)).image(0), mask)


@pytest.mark.parametrize(
    "picture",
    [
        DISC * 1,
        DISC * 255,
        ~DISC * 255,
        DISC[..., None] * [0, 0, 128],
        np.dstack([DISC * 0 + 90] * 3 + [DISC * 255]),
    ],
    ids=["labels", "white", "black on white", "palette", "alpha"],
)
def test_masks_as_people_save_them(tmp_path, picture):
    cv2.imwrite(str(tmp_path / "10.png"), picture.astype(np.uint8))
    cv2.imwrite(str(tmp_path / "2.png"), np.zeros(DISC.shape, np.uint8))
    masks = read_masks(tmp_path)
    assert masks.contours[0] == ()
    assert np.array_equal(masks.image(1), DISC)


def test_annotated_frames_go_by_the_frames_names_or_by_number(tmp_path):
    (tmp_path / "img_0012.png").touch()
    assert list(annotated_frames(tmp_path)) == [12]
    assert list(annotated_frames(tmp_path, [tmp_path / "img_0011.jpg", tmp_path / "img_0012.jpg"])) == [1]
    (tmp_path / "horse.png").touch()
    with pytest.raises(InputError, match="no frame number"):
        annotated_frames(tmp_path)


def test_samples_lie_on_the_edge_and_point_outwards():
    x, y, nx, ny, length = sample_outline(trace(DISC), (100, 80), 1.0)
    spokes = np.array([x - 50, y - 40])[:, length > 0]
    assert np.hypot(*spokes).mean() == pytest.approx(25, abs=0.3)
    assert ((spokes * np.array([nx, ny])[:, length > 0]).sum(0) > 20).all()


def test_the_pictures_edge_is_no_outline():
    x, *_, length = sample_outline(trace(DISC[:, 50:]), (50, 80), 1.0)
    assert x[length > 0].min() > 1


def test_silhouette_covers_the_pixel_centres_inside_its_faces():
    square, faces = np.array([[1.5, 2.5], [1.5, 6.5], [30, 6.5], [30, 2.5]]), np.array([[0, 1, 2], [0, 2, 3]])
    expected = np.zeros((10, 12), bool)
    expected[3:7, 2:] = True
    assert mask_iou(silhouette(square, faces, (12, 10)), expected) == 1


@given(st.integers(0, 1000))
def test_any_tangle_of_faces_is_filled_and_painted_where_a_face_looks_at_us(seed):
    random = np.random.default_rng(seed)
    pixels = random.uniform(-10, 40, (8, 2))
    faces = np.array([random.permutation(8)[:3] for _ in range(14)])
    sides = np.roll(pixels[faces], -1, 1) - pixels[faces]
    rays = np.dstack(np.meshgrid(np.arange(30), np.arange(20)))[:, :, None, None] - pixels[faces]
    inside = (sides[..., 0] * rays[..., 1] < sides[..., 1] * rays[..., 0]).all(-1).any(-1)
    image = np.zeros((20, 30, 3), np.uint8)
    draw_mesh(image, pixels, np.column_stack([pixels, random.uniform(5, 9, 8)]), faces)
    assert (silhouette(pixels, faces, (30, 20)) != inside).sum() <= 1
    assert (image.any(-1) != inside).sum() <= 1


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30])
def test_a_wild_vertex_stays_within_the_picture(wild):
    pixels = np.array([[1.5, 2.5], [1.5, 6.5], [9, 6.5], [wild, wild]])
    assert silhouette(pixels, np.array([[0, 1, 2], [0, 2, 3], [0, 3, 1]]), (12, 10)).shape == (10, 12)


def test_outline_is_pulled_back_onto_the_mask(studio):
    view, shift = studio.observations.views[0], np.array([2.0, -1.5])
    pixels = (view.camera.project(studio.vertices[:1]) + shift).astype(np.float32)
    samples = sample_outline(view.masks.contours[0], view.masks.size, 1.0)[None]
    reach = np.array([[10, 10, 150]], np.float32)
    pulls = match_outlines(pixels, studio.faces, samples, reach, view.masks.size)
    np.testing.assert_allclose(np.linalg.lstsq(pulls[0, :, :2], pulls[0, :, 2])[0], -shift, atol=0.3)


def test_the_soft_silhouette_is_the_hard_one_with_a_gradient(studio):
    pixels = studio.observations.views[0].camera.project(studio.vertices[0]) * 0.4
    grown = torch.zeros((), requires_grad=True)
    points = (1 - (torch.tensor(pixels).float() + 0.5) / 128) * (1 + grown)
    soft = soft_silhouette(points, torch.tensor(studio.faces), 256)
    hard, covered = silhouette(pixels, studio.faces, (256, 256)), soft.detach().numpy() > 0.5
    assert (hard <= covered).all() and (covered <= cv2.dilate(hard.view(np.uint8), np.ones((3, 3)))).all()
    assert torch.autograd.grad(soft.sum(), grown)[0] == pytest.approx(2 * soft.sum().item(), rel=0.2)
