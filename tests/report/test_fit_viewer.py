import base64
import copy
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from motionrec import Markers
from motionrec.body.skinning import Body
from motionrec.core.fit import Flag
from motionrec.fitting.inputs import load
from motionrec.io.horses.trials import Trial
from motionrec.report import fit_viewer
from motionrec.report.fit import write_fit_files
from motionrec.report.fit_overlay import meshes


@pytest.fixture
def report(tmp_path, open_page):
    def show(result, markers):
        write_fit_files(tmp_path, result, load(Trial(markers=markers)))
        page = open_page(tmp_path / "report.html")
        page.get_by_text("Frame 0, at 0.00 s").wait_for()
        return page

    return show


def picture(page):
    uri = page.evaluate("document.querySelector('canvas').toDataURL()")
    return cv2.imdecode(np.frombuffer(base64.b64decode(uri.split(",")[1]), np.uint8), 1).astype(int)


def coat(image):
    return image[..., 2] > image[..., 0] + 15


def dots(image):
    return image[..., 0] > image[..., 2] + 40


def box(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.array([x, y, x + width, y + height])


def test_the_page_skins_the_horse_as_the_model_does(marker_fit, report):
    model = copy.deepcopy(marker_fit.model)
    blend = torch.randn(3, 315, generator=torch.Generator().manual_seed(0))
    model.pose_dirs = 0.03 * model.template[:, :, None] * blend
    vertices = np.concatenate(list(meshes(model, marker_fit.fit)))
    names = [f"vertex {number}" for number in range(vertices.shape[1])]
    result = replace(marker_fit, body=Body.of(model), fit=replace(marker_fit.fit, marker_names=names))
    page = report(replace(result, marker_errors=np.zeros(vertices.shape[:2])), Markers(vertices, names, 30))
    for side, frame in [("Left", 0), ("Front", 7), ("Above", 19)]:
        page.get_by_role("button", name=side).click()
        page.get_by_role("slider").fill(str(frame))
        page.get_by_label("Markers").check()
        marked = dots(picture(page))
        page.get_by_label("Markers").uncheck()
        horse = coat(picture(page))
        assert np.abs(box(marked) - box(horse) - [-5, -5, 5, 5]).max() <= 3
        assert cv2.distanceTransform(np.uint8(~horse), cv2.DIST_L2, 5)[marked].max() < 9


def test_the_controls_turn_play_and_scrub(marker_fit, studio, report):
    flags = np.zeros(20, np.uint8)
    flags[12:15] = Flag.POOR_FIT
    markers = replace(studio.observations.markers, names=("</script>", *marker_fit.fit.marker_names[1:]))
    page = report(replace(marker_fit, fit=replace(marker_fit.fit, flags=flags)), markers)
    status = page.locator("output")

    def width():
        return np.ptp(box(coat(picture(page)))[::2])

    page.get_by_role("button", name="Left").click()
    side = width()
    page.locator("canvas").hover(position={"x": 100, "y": 100})
    page.mouse.down()
    page.locator("canvas").hover(position={"x": 325, "y": 100})
    page.mouse.up()
    assert width() < side / 3
    for _ in range(9):
        page.keyboard.press("ArrowLeft")
    assert width() == pytest.approx(side, abs=3)
    page.get_by_role("button", name="Zoom in").click()
    assert width() == pytest.approx(1.25 * side, abs=3)

    page.get_by_role("button", name="12 to 14").click()
    assert status.inner_text() == "Frame 12, at 0.40 s. Fitted badly. This frame is not trusted."
    assert not coat(picture(page)).any()
    assert page.locator("rect.untrusted").get_attribute("x") == "0.6000"

    page.get_by_role("slider").fill("19")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("document.querySelector('[type=range]').value < 19")
    page.get_by_role("button", name="Pause").click()
    paused = status.inner_text()
    page.wait_for_timeout(150)
    assert status.inner_text() == paused

    page.emulate_media(media="print")
    assert page.locator("canvas").is_visible()
    assert not page.get_by_role("slider").is_visible()


def test_a_long_recording_keeps_every_nth_frame_and_all_its_flags(marker_fit, studio, report, monkeypatch):
    monkeypatch.setattr(fit_viewer, "MAX_VALUES", 1400)
    flags = np.zeros(20, np.uint8)
    flags[10] = Flag.OUTLIERS
    page = report(replace(marker_fit, fit=replace(marker_fit.fit, flags=flags)), studio.observations.markers)
    assert page.get_by_text("holds one frame in 3").is_visible()
    assert page.locator("rect.flagged").get_attribute("x") == "0.5000"
    page.get_by_role("slider").press("End")
    assert page.locator("output").inner_text() == "Frame 18, at 0.60 s."
