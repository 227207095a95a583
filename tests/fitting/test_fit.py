"""Generate, fit, recover."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from motionrec import InputError
from motionrec.body.gaits import Gait, generate_gait
from motionrec.body.horse.centres import to_joint_centres
from motionrec.body.joints import JOINT
from motionrec.body.load import load_model
from motionrec.body.model import BodyModel
from motionrec.body.names import mirror_name
from motionrec.core.camera import Camera
from motionrec.core.fit import Flag
from motionrec.core.masks import trace
from motionrec.core.points import OWN_SCORER, Keypoints, Markers
from motionrec.fitting import fit as fitting
from motionrec.fitting.fit import Fitter, fit_markers
from motionrec.fitting.individual import fitted_model
from motionrec.fitting.scene import Observations, View
from motionrec.fitting.settings import Settings
from motionrec.report.fit_overlay import meshes
from motionrec.runtime import parallel
from motionrec.samples.studio import POINTS, generate_studio

QUICK = Settings(shape_frames=6)
HIND = ("hock", "hind_fetlock", "hind_hoof")
SEVEN = ("poll", "withers", "croup", "left_fore_hoof", "right_fore_hoof", "left_hind_hoof", "right_hind_hoof")


def run(observations, settings=QUICK, **changes):
    result = Fitter(replace(observations, **changes), settings=settings).run()
    assert all(
        np.isfinite(value).all() for value in vars(result.fit).values() if isinstance(value, np.ndarray)
    )
    return result


def vertices(result):
    return next(meshes(fitted_model(load_model(), result.fit), result.fit))


def skin_error(result, studio):
    return np.linalg.norm(vertices(result) - studio.vertices, axis=-1).mean()


def side_with_masks(studio, change):
    view = studio.observations.views[0]
    contours = [trace(change(view.masks.image(frame))) for frame in range(len(view.masks))]
    return replace(view, masks=replace(view.masks, contours=contours))


def test_all_inputs_recover_the_skin(studio):
    result = run(studio.observations)
    assert skin_error(result, studio) < 0.015
    assert result.metrics()["iou"] > 0.97
    assert result.fit.scale == "measured"
    assert not result.fit.flags.any()


@pytest.mark.parametrize(("heading", "size"), [(np.pi, 1), (2.0, 0.65), (-1.2, 1.1)])
def test_markers_at_any_heading_and_size(studio, heading, size):
    markers = studio.observations.markers
    turned = size * markers.positions @ Rotation.from_rotvec([0, 0, heading]).as_matrix().T + [40, -7, 0]
    fit = fit_markers(replace(markers, positions=turned), settings=QUICK)
    assert np.nanmean(np.linalg.norm(fit.markers - turned, axis=-1)) < 0.003


@pytest.mark.parametrize("kind", ["keypoints", "masks"])
def test_one_kind_of_input_alone(studio, kind):
    other = {"masks" if kind == "keypoints" else "keypoints": None}
    result = run(
        studio.observations,
        markers=None,
        views=[replace(view, **other) for view in studio.observations.views],
    )
    torso = [result.fit.landmark_names.index(name) for name in ("poll", "withers", "croup")]
    model = load_model()
    truth = model.animate(studio.motion, model.landmarks(["poll", "withers", "croup"]))
    assert np.linalg.norm(result.fit.landmarks[:, torso] - truth, axis=-1).mean() < (
        0.06 if kind == "masks" else 0.01
    )


@pytest.mark.parametrize("mirrored", [False, True])
def test_an_uncalibrated_camera_takes_its_scale_from_the_height(studio, mirrored):
    view = studio.observations.views[0]
    names = [name.replace("left_cheek", "Cheek") for name in view.keypoints.names if name != "right_cheek"]
    kept = np.array(view.keypoints.names) != "right_cheek"
    positions = view.keypoints.positions[:, kept]
    if mirrored:
        positions = positions * [-1, 1] + [639, 0]
        names = [name.replace("left", "@").replace("right", "left").replace("@", "right") for name in names]
    keypoints = replace(
        view.keypoints, positions=positions, confidence=view.keypoints.confidence[:, kept], names=tuple(names)
    )
    view = replace(view, camera=Camera.assumed("phone", (640, 400)), keypoints=keypoints, masks=None)
    result = run(studio.observations, replace(QUICK, height=1.3), markers=None, views=[view])
    fit = result.fit
    assert fit.scale == "height"
    assert float(fitted_model(load_model(), fit).withers_height(torch.tensor(fit.betas))) == pytest.approx(
        1.3, abs=0.01
    )
    assert result.metrics()["reprojection_px"] < 2
    assert Rotation.from_rotvec(fit.poses[0, :3]).apply([1, 0, 0])[0] == pytest.approx(
        1 if mirrored else -1, abs=0.1
    )


@pytest.mark.parametrize("with_markers", [False, True])
def test_a_calibration_in_millimetres_with_y_up(studio, with_markers):
    axes = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
    views = [
        replace(
            v,
            masks=None,
            camera=replace(
                v.camera, rotation=v.camera.rotation @ axes, translation=v.camera.translation * 1000
            ),
        )
        for v in studio.observations.views
    ]
    result = run(
        studio.observations, views=views, markers=studio.observations.markers if with_markers else None
    )
    assert result.metrics()["reprojection_px"] < 2
    assert np.ptp(vertices(result)[..., 2]) == pytest.approx(np.ptp(studio.vertices[..., 2]), abs=0.08)


def test_markers_place_an_uncalibrated_camera(studio):
    view = studio.observations.views[1]
    result = run(
        studio.observations, views=[replace(view, masks=None, camera=Camera.assumed("a", view.camera.size))]
    )
    assert result.views[0].camera.focal == pytest.approx(view.camera.focal, rel=0.05)
    np.testing.assert_allclose(result.views[0].camera.centre, view.camera.centre, atol=0.3)


def test_markers_place_a_fisheye_camera(studio):
    true = replace(studio.observations.views[0].camera, fisheye=True, distortion=np.array([-0.9, 0, 0, 0]))
    pixels = true.project(studio.observations.markers.positions)
    keypoints = replace(studio.observations.views[0].keypoints, positions=pixels)
    views = [View(replace(true, translation=np.zeros(3), placed=False), keypoints)]
    (view,) = Fitter(replace(studio.observations, views=views)).scene.views
    np.testing.assert_allclose(view.camera.centre, true.centre, atol=0.02)


def hide(mask, rows, columns, value=False):
    mask[rows, columns] = value
    return mask


OCCLUDERS = {
    "rider's leg": lambda mask: hide(hide(mask, np.s_[:150], np.s_[300:370]), np.s_[:260], np.s_[305:335]),
    "rider in the mask": lambda mask: hide(mask, np.s_[10:150], np.s_[310:360], True),
    "fence": lambda mask: hide(hide(mask, np.s_[205:230], np.s_[:]), np.s_[290:310], np.s_[:]),
}


@pytest.fixture(scope="module")
def unhidden(studio):
    return vertices(run(studio.observations, markers=None, views=studio.observations.views[:1]))


@pytest.mark.parametrize("occluder", OCCLUDERS)
def test_what_hides_the_horse_does_not_bend_it(studio, unhidden, occluder):
    hidden = vertices(
        run(studio.observations, markers=None, views=[side_with_masks(studio, OCCLUDERS[occluder])])
    )
    moved = np.linalg.norm((hidden - unhidden)[..., ::2], axis=-1).mean(0)
    assert moved.mean() < 0.01
    assert moved.max() < 0.04


def test_the_pictures_edge_does_not_bend_the_horse(studio, unhidden):
    view = side_with_masks(studio, lambda mask: mask[:320])
    view = replace(
        view, camera=replace(view.camera, size=(640, 320)), masks=replace(view.masks, size=(640, 320))
    )
    moved = vertices(run(studio.observations, markers=None, views=[view])) - unhidden
    assert np.linalg.norm(moved[..., ::2], axis=-1).mean() < 0.01


@pytest.mark.parametrize("smoothing", [0, 1])
def test_bad_frames_are_flagged_and_leave_the_others_alone(studio, smoothing):
    markers, view = studio.observations.markers, studio.observations.views[0]
    positions, confidence, contours = (
        markers.positions.copy(),
        view.keypoints.confidence.copy(),
        [*view.masks.contours],
    )
    positions[[0, 5]], confidence[[0, 5]], contours[5], contours[8] = np.nan, 0, (), ()
    positions[11, :3], positions[14] = 1e5, np.random.default_rng(0).normal(0, 3, positions[14].shape)
    view = replace(
        view,
        keypoints=replace(view.keypoints, confidence=confidence),
        masks=replace(view.masks, contours=contours),
    )
    result = run(
        studio.observations,
        replace(QUICK, smoothing=smoothing),
        markers=replace(markers, positions=positions),
        views=[view],
    )
    flags = {frame: flag for frame, flag in enumerate(result.fit.flags) if flag}
    assert flags.pop(0) & Flag.NO_POINTS
    assert flags.pop(5) == Flag.NO_POINTS | Flag.EMPTY_MASK
    assert flags == {8: Flag.EMPTY_MASK, 11: Flag.OUTLIERS, 14: Flag.OUTLIERS | Flag.POOR_FIT}
    assert np.nanmean(np.delete(result.marker_errors, [11, 14], 0)) < 0.003


@pytest.fixture(scope="module")
def seven_markers():
    model = load_model()
    motion = generate_gait(model, Gait(seconds=3, lame_limb="LH", lameness=0.02))
    return Markers(model.animate(motion, model.landmarks(SEVEN)), SEVEN, motion.fps), motion


def test_smoothing_and_windows_keep_the_asymmetry(seven_markers, monkeypatch):
    monkeypatch.setattr(fitting, "WINDOW", 70)
    markers, _ = seven_markers
    assert (fit_markers(markers).markers - markers.positions)[:, :3, 2].std(0).max() < 0.0007


def test_windows_on_several_threads_give_the_same_fit(seven_markers, monkeypatch):
    monkeypatch.setattr(fitting, "WINDOW", 50)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 3)
    poses = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        poses.append(fit_markers(seven_markers[0]).poses)
    np.testing.assert_array_equal(*poses)


def test_a_leaning_horse_is_called_unbelievable_and_not_badly_fitted(studio):
    view = replace(studio.observations.views[0], masks=None)
    turn = Rotation.from_euler("x", 35, degrees=True).as_matrix()
    fitter = Fitter(replace(studio.observations, markers=None, views=[view]), settings=QUICK)
    state = fitter.fit_window(range(fitter.scene.frames), fitter.fit_shape())
    (seen,) = fitter.observed.views
    camera = replace(seen.camera, rotation=seen.camera.rotation @ turn.T)
    fitter.observed = replace(fitter.observed, views=[replace(seen, camera=camera)])
    root = fitter.individual.model.rest_joints(fitter.individual.blend(state.shape))[0]
    result = fitter.result([state.turned(turn, np.zeros(3), root)])
    assert result.headline().endswith("0% fitted badly, 100% not believable")
    assert result.metrics()["poor_share"] == 0
    assert "not believable" in result.fit.warnings[-1]


def test_the_trackers_limb_points_are_the_joints_centres(studio):
    model = load_model()
    truth = model.animate(studio.motion, model.landmarks(POINTS))
    offsets = torch.tensor(to_joint_centres(POINTS)).float()
    centres = model.animate(studio.motion, replace(model.landmarks(POINTS), offsets=offsets))
    views = [
        View(
            v.camera,
            Keypoints(v.camera.project(centres), np.ones(truth.shape[:2]), POINTS, scorer=OWN_SCORER),
        )
        for v in studio.observations.views
    ]
    fit = run(studio.observations, markers=None, views=views).fit
    assert np.linalg.norm(fit["left_hock"] - truth[:, POINTS.index("left_hock")], axis=1).mean() < 0.01


def test_a_limb_on_the_ground_is_straight(seven_markers):
    markers, motion = seven_markers
    knee = fit_markers(markers).poses[:, 3 * JOINT["LFLeg3"] + 1]
    assert np.median(np.abs(knee[motion.stance[:, 0]])) < 0.05
    assert knee.min() > -0.12
    assert knee.max() > 0.5


@pytest.mark.parametrize("frames", [np.s_[:], np.s_[50:120]])
def test_gaps_are_bridged_and_swapped_hooves_are_put_back(seven_markers, frames):
    markers, _ = seven_markers
    positions = markers.positions.copy()
    positions[np.arange(len(markers)) % 23 > 19, 5] = np.nan
    positions[frames, 3:5] = positions[frames, 4:2:-1]
    fit = fit_markers(replace(markers, positions=positions))
    assert np.linalg.norm(fit.markers - markers.positions, axis=-1)[~np.isnan(positions[..., 0])].max() < 0.01
    (warning,) = fit.warnings
    assert f"left_fore_hoof and right_fore_hoof on {len(positions[frames])} of 180" in warning
    np.testing.assert_array_equal(fit.observed_markers.positions, positions)


def test_legs_that_cross_at_every_stride_are_left_alone(seven_markers):
    markers, _ = seven_markers
    positions = markers.positions.copy()
    positions[:, 3, 1] -= 0.45 * np.sin(np.arange(len(markers)) / markers.fps * 1.5 * np.pi) ** 4
    assert not Fitter(Observations(len(markers), markers.fps, replace(markers, positions=positions))).warnings


@pytest.mark.parametrize(
    ("cameras", "swapped", "parts"),
    [
        (1, [0], ("fore_hoof",)),
        (2, [1], ("fore_hoof",)),
        (2, [0, 1], ("elbow", "carpus", "fore_fetlock", "fore_hoof", "scapula", "shoulder")),
    ],
)
def test_swapped_keypoints_are_put_back(studio, cameras, swapped, parts):
    views = [replace(view, masks=None) for view in studio.observations.views[:cameras]]
    right = run(studio.observations, markers=None, views=views).fit
    for index in swapped:
        names = tuple(mirror_name(n) if n.endswith(parts) else n for n in views[index].keypoints.names)
        views[index] = replace(views[index], keypoints=replace(views[index].keypoints, names=names))
    fit = run(studio.observations, markers=None, views=views).fit
    assert not right.warnings and "left_fore_hoof and right_fore_hoof" in fit.warnings[0]
    assert np.linalg.norm(fit.landmarks - right.landmarks, axis=-1).mean() < 0.005


def test_keypoints_outside_the_picture_are_not_observations(studio):
    side, front = (replace(view, masks=None) for view in studio.observations.views)
    gone = replace(front.keypoints, positions=front.keypoints.positions + np.array([700, 0]))
    result = run(studio.observations, markers=None, views=[side, replace(front, keypoints=gone)])
    assert result.metrics()["reprojection_px"] < 2
    assert result.fit.scale == "assumed"


def test_windows_with_nothing_in_them(seven_markers, monkeypatch):
    monkeypatch.setattr(fitting, "WINDOW", 40)
    markers, _ = seven_markers
    positions = np.where(np.arange(len(markers))[:, None, None] < 100, np.nan, markers.positions)
    fit = fit_markers(replace(markers, positions=positions))
    assert np.isfinite(fit.joints).all()
    assert np.array_equal(fit.flags & Flag.NO_POINTS > 0, np.arange(len(markers)) < 100)


def test_a_model_with_pose_blend_shapes(studio):
    source = load_model().source
    corrections = np.random.default_rng(0).normal(0, 0.001, (len(source.template), 3, 315))
    model = BodyModel(replace(source, pose_dirs=corrections, shape_dirs=source.shape_dirs[..., :10]))
    result = Fitter(generate_studio(3).observations, model).run()
    assert result.metrics()["iou"] > 0.9
    assert (len(result.fit.betas), result.fit.vertex_offsets.any()) == (10, False)


def test_the_mask_overrules_wrong_labels_on_one_frame(studio):
    view = studio.observations.views[0]
    left, right = (
        [view.keypoints.names.index(f"{s}_fore_{p}") for p in ("fetlock", "hoof")] for s in ("left", "right")
    )
    positions = view.keypoints.positions.copy()
    frame = 2 * np.abs(positions[2:-2:2, left[1], 0] - positions[2:-2:2, right[1], 0]).argmax() + 2
    positions[frame - 1 : frame + 2, left] = positions[frame - 1 : frame + 2, right]
    view = replace(view, keypoints=replace(view.keypoints, positions=positions))
    assert run(studio.observations, markers=None, views=[view]).views[0].iou.min() > 0.96


def test_a_label_doubled_on_the_first_frame_does_not_move_the_limb(studio):
    view = studio.observations.views[0]
    left, right = ([view.keypoints.names.index(f"{s}_{p}") for p in HIND] for s in ("left", "right"))
    first = np.abs(
        view.keypoints.positions[:8, left[-1], 0] - view.keypoints.positions[:8, right[-1], 0]
    ).argmax()
    positions, confidence = view.keypoints.positions[first:].copy(), view.keypoints.confidence[first:].copy()
    true = positions[1, left[-1]].copy()
    positions[0, left], confidence[0, left], confidence[0, right] = positions[0, right], 0.75, 0.9
    view = replace(
        view, keypoints=replace(view.keypoints, positions=positions, confidence=confidence), masks=None
    )
    fit = run(studio.observations, frames=len(positions), markers=None, views=[view]).fit
    found = fit.keypoints_2d[0, 0, left[-1]]
    assert np.linalg.norm(found - true) < 0.4 * np.linalg.norm(found - positions[0, right[-1]])


@pytest.mark.parametrize("silhouette", ["softras", "pytorch3d"])
def test_a_soft_silhouette_draws_the_model_onto_the_mask(silhouette):
    if silhouette == "pytorch3d":
        pytest.importorskip("pytorch3d")
    observations = generate_studio(1).observations
    view = replace(observations.views[0], keypoints=None)
    settings = Settings(silhouette, raster_size=64, shape_frames=1)
    before, after = (
        run(observations, replace(settings, silhouette_steps=steps), markers=None, views=[view]).metrics()[
            "iou"
        ]
        for steps in (0, 15)
    )
    assert after > before + 0.05


def test_missing_pytorch3d_is_explained(studio, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytorch3d.renderer", None)
    with pytest.raises(InputError, match=r"needs pytorch3d.*silhouette=outline"):
        Fitter(studio.observations, settings=Settings(silhouette="pytorch3d"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("silhouette", ["outline", "softras"])
def test_cuda_fits_as_the_cpu_does(silhouette):
    settings = Settings(silhouette, raster_size=32, adam_steps=20, silhouette_steps=2)
    observations = generate_studio(1).observations
    cpu, cuda = (run(observations, replace(settings, device=d)).metrics() for d in ("cpu", "cuda"))
    assert cuda["iou"] == pytest.approx(cpu["iou"], abs=0.02)
