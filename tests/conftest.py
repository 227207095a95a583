import http.server
import os
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

import motionrec
from motionrec.core.boxes import from_xywh
from motionrec.core.tubes import Tube
from motionrec.io.video.reader import write_video

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MOTIONREC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("MOTIONREC_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTIONREC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_sigterm_handler():
    """An interrupted trainer leaves its own behind."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def gpu():
    """The device `cuda`, which is simulated where there is no real one."""
    import torch
    from simulated_gpu import simulated_gpu

    with nullcontext() if torch.cuda.is_available() else simulated_gpu():
        yield


@pytest.fixture
def tube():
    def make(label="walk", start=0, frames=4, box=(8, 8, 24, 40), score=1.0):
        return Tube(label, start, np.tile(np.array(box, float), (frames, 1)), score)

    return make


@pytest.fixture
def film():
    """Write a 64x48 video in which frame n has the grey level 10 n."""

    def make(path, frames=10):
        with write_video(path, (64, 48), 25) as writer:
            for frame in range(frames):
                writer.write(np.full((48, 64, 3), 10 * frame, np.uint8))
        return path

    return make


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    from motionrec.samples.rooms import SampleSize, generate_rooms

    return generate_rooms(tmp_path_factory.mktemp("rooms"), SampleSize(train=5, test=2, frames=40))


@pytest.fixture(scope="session")
def eager(rooms):
    """Overrides for a model that learns nothing, with a threshold so low that it finds tubes everywhere."""
    pruning = ["network.pruning.min_score=-9", "network.pruning.max_regions=2"]
    decoder = ["threshold=-9", "min_score=-99", "switch_cost=0.001", "rival_classes=true"]
    return ["+preset=tiny", f"data.root={rooms}", *pruning, *(f"decoder.{setting}" for setting in decoder)]


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, eager):
    folder = tmp_path_factory.mktemp("run")
    motionrec.train("experiment=tubes", *eager, "decoder.threshold=0.001", out=folder)
    return folder


@pytest.fixture
def serve():
    """Serve the bytes that `chunks()` yields, on loopback, at any path. Returns the host and port."""

    def start(chunks, content_type="multipart/x-mixed-replace; boundary=frame", status=200):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                with suppress(ConnectionError):
                    for chunk in chunks():
                        self.wfile.write(chunk)

            def log_message(self, *_):
                pass

        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}"

    with ExitStack() as stack:
        yield start


@pytest.fixture
def mjpeg():
    """The parts of an MJPEG camera's answer: `burst` pictures at once, and the rest at `rate` a second."""

    def parts(images, rate, burst=0):
        began = time.monotonic()
        for index, image in enumerate(images):
            time.sleep(max(began + (index - burst) / rate - time.monotonic(), 0))
            picture = cv2.imencode(".jpg", image[..., ::-1])[1].tobytes()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(picture)}\r\n\r\n"
            yield head.encode() + picture + b"\r\n"

    return parts


@pytest.fixture
def open_page():
    """Open a report in offline Chromium. A script error, a broken picture or a web request fails the test."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))

        def visit(path):
            page.goto(path.as_uri())
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield visit
    assert not faults


@pytest.fixture
def wandb_records(tmp_path, monkeypatch):
    """Keeps W&B's own files in `tmp_path`, and reads what its client wrote offline into a run folder."""
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb"))
    return _wandb_records


def _wandb_records(job):
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    wandb.teardown()
    (path,) = job.glob("wandb/offline-run-*/*.wandb")
    content, position, pending, records = path.read_bytes(), 7, b"", []
    # LevelDB's log format: blocks of 32 KiB, in which a piece has a checksum, a length and a kind.
    while position + 7 <= len(content):
        if -position % 32768 in range(1, 7):
            position += -position % 32768
            continue
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        pending, position = pending + content[position + 7 : position + 7 + length], position + 7 + length
        if kind in (1, 4):
            records.append(Record.FromString(pending))
            pending = b""
    return records


@pytest.fixture(scope="session")
def studio():
    """Two thirds of a second of a generated trot, with its truth."""
    from motionrec.samples.studio import generate_studio

    return generate_studio(20)


@pytest.fixture(scope="session")
def studio_folder(tmp_path_factory):
    from motionrec.samples.studio import generate_studio, write_studio

    folder = tmp_path_factory.mktemp("studio é")
    write_studio(folder, generate_studio(8))
    return folder


@pytest.fixture(scope="session")
def marker_fit(studio):
    """The studio's markers, fitted. Do not change it."""
    return motionrec.fit(markers=studio.observations.markers)


@pytest.fixture
def blocks():
    """Frames at 8 a second of textured blocks. Each is a channel, a height, and its left edge by frame."""

    def make(*actors, frames=20):
        rng = np.random.default_rng(0)
        images = np.tile(
            rng.integers(0, 60, (24, 40, 1), np.uint8).repeat(4, 0).repeat(4, 1), (frames, 1, 1, 3)
        )
        for channel, height, path in actors:
            coat = rng.integers(130, 255, (height // 4, 5), np.uint8).repeat(4, 0).repeat(4, 1)
            for frame, image in enumerate(images):
                if (left := path(frame)) is not None:
                    image[80 - height : 80, left : left + 20, channel] = coat
        return images

    return make


@pytest.fixture
def stand_ins(monkeypatch):
    """Replaces DETR and X-CLIP. A bright block is a person, and the phrase "red" fits a red one.

    Returns how often each has been called.
    """
    import torch

    from motionrec.perception import detr, xclip

    calls = Counter()
    colours = ["red", "green", "blue"]

    class Detector:
        def __init__(self, device):
            pass

        def detect(self, image, kind, min_score):
            calls["detr"] += 1
            found = [cv2.boundingRect(np.uint8(image[..., channel] > 110)) for channel in range(3)]
            boxes = from_xywh(np.reshape([box for box in found if box[2] > 8 and kind == "person"], (-1, 4)))
            return detr.Detections(boxes, np.full(len(boxes), 0.99), np.zeros((len(boxes), 256)))

    class VideoNetwork(Detector):
        def encode_frames(self, images):
            calls["xclip"] += 1
            video = torch.zeros(512)
            video[(images[:, :, 80:144] > 110).sum((0, 1, 2)).argmax()] = 1
            return xclip.Encoded(video, torch.zeros(8, 768), torch.zeros(8, 49, 768))

        def encode_phrases(self, phrases):
            """Every other phrase fits any block a little."""
            texts = torch.eye(512)[3 : 3 + len(phrases)].clone()
            for text, words in zip(texts, map(str.split, phrases), strict=True):
                text[:3] = 0.1 * torch.tensor([1 + 2 * (colour in words) for colour in colours])
            return texts

    monkeypatch.setattr(detr, "ObjectDetector", Detector)
    monkeypatch.setattr(xclip, "XClip", VideoNetwork)
    return calls
