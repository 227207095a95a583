"""Generated inputs for `commands.py`. Each function fills the working folder, at `scale` times usual."""

from itertools import cycle, islice
from pathlib import Path

import numpy as np

import motionrec
from motionrec.core import rle
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.tubes.tubes_json import write_tubes
from motionrec.io.video.reader import open_video, write_video

HERE = Path()


def nothing(scale: int) -> None:
    pass


def video(scale: int) -> None:
    """30 s of people in a room, at 640x480."""
    from motionrec.samples.rooms import SampleSize, generate_rooms

    (room,) = generate_rooms(HERE, SampleSize(1, 0, 100)).glob("*/vid0001")
    frames = list(open_video(room).frames((640, 480)))
    with write_video(HERE / "video.mp4", (640, 480), 25) as writer:
        for frame in islice(cycle(frames + frames[::-1]), 750 * scale):
            writer.write(frame)


def video_and_run(scale: int) -> None:
    video(scale)
    _run()


def clips_and_run(scale: int) -> None:
    """10 labelled videos of 64 frames, which the run has not seen."""
    from motionrec.samples.rooms import SampleSize, generate_rooms

    generate_rooms(HERE, SampleSize(1, 10 * scale, 64, seed=1)).rename("rooms")
    _run()


def _run() -> None:
    """The recommended network, trained just long enough to find the few actors that real use would."""
    if not Path("../run").exists():
        brief = ["schedule.min_frames=960", "schedule.max_frames=960", "schedule.refit=0"]
        motionrec.train("experiment=tubes", "data.sample={train: 12, test: 2}", *brief, out="../run")


def trot(scale: int) -> None:
    """5 s of a horse at 1080p and 60 frames a second."""
    from tracking import full_hd

    full_hd(5 * scale, "video.mp4")


def rooms(scale: int) -> None:
    """50 labelled videos of 64 frames."""
    from motionrec.samples.rooms import SampleSize, generate_rooms

    generate_rooms(HERE, SampleSize(40 * scale, 10 * scale, 64)).rename("rooms")


def tubes(scale: int) -> None:
    """50 videos, each with three tubes of 100 boxes and masks."""
    random, mask = np.random.default_rng(0), rle.encode_patch(np.ones((160, 60), bool), 50, 40, (320, 240))
    for index in range(50 * scale):
        for side in ("found", "truth"):
            boxes = random.normal([50, 40, 110, 200], 4, (3, 100, 4))
            own = [Tube(f"class {n}", 20 * n, boxes[n], random.random(), [mask] * 100) for n in range(3)]
            write_tubes(HERE / side / f"{index}.tubes.json", VideoTubes(str(index), own, 200, 320, 240, 25))


def markers(scale: int) -> None:
    """10 s of trot with 23 markers at 120 Hz."""
    from motionrec.body.gaits import Gait
    from motionrec.samples.lameness import record, write_markers

    gait = Gait("trot", seconds=10 * scale, fps=120, unevenness=1, treadmill=True)
    write_markers(HERE / "markers.csv", record(motionrec.load_model(), gait))


def recordings(scale: int) -> None:
    """12 such trots, three of each horse."""
    markers(1)
    (HERE / "recordings").mkdir()
    for number in range(12 * scale):
        # The empty lines make each copy another file, which is measured afresh.
        content = (HERE / "markers.csv").read_bytes() + b"\n" * number
        (HERE / f"recordings/horse{number // 3}_trot{number % 3}.csv").write_bytes(content)


def fitted(scale: int) -> None:
    markers(scale)
    motionrec.fit(markers="markers.csv", out="fit", report=False)


def cameras(scale: int) -> None:
    """60 frames from two cameras."""
    from motionrec.samples.studio import generate_studio, write_studio

    write_studio(HERE, generate_studio(60 * scale))


def one_camera(scale: int) -> None:
    """4 frames."""
    from motionrec.samples.studio import generate_studio, write_studio

    write_studio(HERE, generate_studio(4 * scale))


def scans(scale: int) -> None:
    """3 scans."""
    from motionrec.io.horses.scans import write_ply
    from motionrec.samples.scans import generate_scan

    model = motionrec.load_model()
    for seed in range(3 * scale):
        scan = generate_scan(model, seed)[0]
        write_ply(HERE / f"scans/{seed}.ply", scan.vertices, scan.faces)
