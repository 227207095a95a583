"""`motionrec detect`: action tubes in new videos, from phrases or from a trained run."""

import threading
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.files.outputs import REPORT, Input, Output, check_output, records, writing_results
from motionrec.io.tubes import events, tubes_json
from motionrec.io.tubes.formats.mot import sequence_fps
from motionrec.io.tubes.journal import Journal, start_journal
from motionrec.io.video.live import LiveVideo, live_names
from motionrec.io.video.reader import Frames, Video, open_video
from motionrec.io.video.sources import Sources, named_videos
from motionrec.report.timeline import duration
from motionrec.report.tube_detect import OVERLAY_SUFFIX, summary, write_detect_report
from motionrec.report.tube_overlay import write_overlay
from motionrec.runtime.paths import takes_paths
from motionrec.runtime.stopping import stopping_gently
from motionrec.tubes.decoding.online import Event
from motionrec.tubes.model import MODEL_FILE
from motionrec.tubes.pretrained.untrained import Phrases
from motionrec.workflows.detector import (
    TubeDetector,
    check_choice,
    check_options,
    load_detector,
    without_tubes,
)

if TYPE_CHECKING:
    import pandas


class Listener:
    """Hears of progress while `detect` runs. Override what you need."""

    def began(self, video: str, delay: float | None) -> None:
        """`delay` is the most seconds of video by which an online event follows its frame."""

    def advanced(self, video: str, frames: int) -> None:
        """So many frames have been decoded."""

    def masking(self, video: str) -> None:
        """The tubes have been found, and the video is read again for their masks."""

    def happened(self, video: str, event: Event, seconds: float) -> None:
        """An action started or ended at `seconds`. Online only."""

    def warned(self, warning: str) -> None:
        """Something may make a video's results wrong or incomplete."""

    def finished(self, video: VideoTubes) -> None:
        """The video's files have been written."""

    def failed(self, error: Exception) -> None:
        """A video could not be read, or its results could not be written. The others go on."""


@dataclass(eq=False, repr=False)
class Detected:
    """What `detect` found.

    Attributes:
        videos: Each video's tubes, by the name that its files carry.
        failures: A message for each video that failed.
        warnings: What may make results wrong or incomplete.
    """

    videos: dict[str, VideoTubes] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        tubes = sum(len(video.tubes) for video in self.videos.values())
        counts = {"videos": len(self.videos), "failures": len(self.failures), "warnings": len(self.warnings)}
        return f"Detected(tubes={tubes}, {', '.join(f'{name}={count}' for name, count in counts.items())})"

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row for each tube of every video, with the columns of `VideoTubes.to_dataframe`."""
        import pandas

        tables = [video.to_dataframe() for video in self.videos.values() if video.tubes]
        return pandas.concat(tables or [VideoTubes("").to_dataframe()], ignore_index=True)

    def plot(self) -> np.ndarray:
        """Draw each video's timeline, one under another, and return their Matplotlib axes."""
        from matplotlib import pyplot

        rows = max(len(self.videos), 1)
        axes = pyplot.subplots(rows, figsize=(8, 2 * rows), squeeze=False, layout="constrained")[1][:, 0]
        for video, ax in zip(self.videos.values(), axes, strict=False):
            video.plot(ax)
        return axes


@takes_paths
def detect(
    videos: Sources,
    *,
    run: Path | str | TubeDetector | None = None,
    find: Phrases | None = None,
    actor: str | None = None,
    max_actors: int | None = None,
    min_score: float | None = None,
    out: Path | str | None = None,
    report: bool = True,
    online: bool = False,
    delay: float | None = None,
    masks: str = "auto",
    fps: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
    listener: Listener | None = None,
) -> Detected:
    """Find action tubes in videos. With neither `run` nor `find`, the tubes are the actors' tracks.

    Args:
        videos: One video, a list of them, or a dictionary of them by name. A video is a file, a folder of
            frames, RGB bytes as frames x height x width x 3, or a data set's `Clip`. A folder stands for
            all the videos below it. With `online`, a camera's number or a stream's address will do too.
        run: The folder of a finished tube experiment, or a detector from `load_detector`.
        find, actor, max_actors, min_score: As for `load_detector`.
        out: The folder for `NAME.tubes.json` and `NAME.events.csv`. Without it nothing is written.
        report: Also write `NAME.overlay.mp4` and `report.html`.
        online: Decide as the frames come, and tell `listener` of each start and end. Ctrl-C, SIGTERM and
            SIGHUP then end the video, and what was found is kept.
        delay: The most seconds that an online decision may wait: 1, or the least that the model allows.
        masks: `learned`; `sam2`, which is finer and slower; `motion`, which is rough and needs no download;
            or `none`. `auto` is `learned`, but a model with a motion segmentation gives its own regions.
        fps: The frames a second, for videos that state none. The default is 25.
        device: `cpu` or `cuda`. By default it is the GPU, if there is one.
        overwrite: Replace the results of another video of the same name.
        listener: Hears of progress, events, warnings and failures as they happen.

    Returns:
        Each video's tubes. A video that fails is named in `failures`, and the others are finished.
    """
    check_options(masks, fps)
    sources = named_videos(videos)
    pages = [REPORT] if report else []
    if out is not None:
        check_output(out, "detect", pages, overwrite)
    if isinstance(run, TubeDetector):
        check_choice(run, find, actor, max_actors)
        detector = run.with_min_score(min_score)
    else:
        detector = load_detector(
            run, device, find=find, actor=actor, max_actors=max_actors, min_score=min_score
        )
    detector.load_masks(masks)
    job = _Job(detector, out, report, online, delay, masks, fps, overwrite, listener or Listener())
    if online and any(isinstance(source, str) for source in list(sources.values())[:-1]):
        job.warn(
            list(sources)[-1], ["It waits until the live sources before it end. Give each its own command."]
        )
    with stopping_gently(job.stop) if online else nullcontext():
        for name, source in sources.items():
            try:
                if job.stop.is_set():
                    raise InputError("was not searched, because the run was stopped", file=name)
                job.process(name, source)
            except (InputError, OSError) as error:
                job.fail(error)
        if out is not None and job.result.videos:
            with writing_results(out, "detect", inputs=[], files=pages, overwrite=overwrite) as output:
                if report:
                    shown = records(Path(out), "detect-*")
                    write_detect_report(output.folder / REPORT, shown, job.result.failures)
    return job.result


@dataclass
class _Job:
    detector: TubeDetector
    out: Path | str | None
    report: bool
    online: bool
    delay: float | None
    masks: str
    fps: float | None
    overwrite: bool
    listener: Listener
    result: Detected = field(default_factory=Detected)
    stop: threading.Event = field(default_factory=threading.Event)

    def fail(self, error: Exception) -> None:
        self.result.failures.append(str(error))
        self.listener.failed(error)

    def process(self, name: str, source: Path | str | Frames) -> None:
        """A `source` that is text is live."""
        with ExitStack() as stack:
            video = self._open(source, stack)
            output = None if self.out is None else stack.enter_context(self._writing(self.out, name, source))
            warnings = self.warn(name, self._doubts(video))
            if self.online:
                found = self._watch(video, name, output)
            else:
                self.listener.began(name, None)
                found = self.detector.search(video, name, partial(self.listener.advanced, name))
            warnings += self.warn(name, self.detector.doubts())
            is_cut_short = self.stop.is_set() and not isinstance(video, LiveVideo)
            if is_cut_short:
                self.fail(
                    InputError(f"was stopped at frame {found.frames}; no later action was found", file=name)
                )
            elif not self.online or self.masks == "sam2":
                self.listener.masking(name)
                self.detector.model.add_masks(video, found, self.masks)
            if isinstance(video, LiveVideo) and video.lost:
                warnings += self.warn(name, [f"The stream ended at {duration(found):.1f} s: {video.lost}."])
            if output:
                if not self.online or self.masks == "sam2":
                    tubes_json.write_tubes(output.folder / f"{name}{tubes_json.SUFFIX}", found, output.inputs)
                events.write_events(output.folder / f"{name}{events.SUFFIX}", found)
                output.summary = summary(
                    found, self.detector.classes, warnings, self.detector.model.generated
                )
                if self.report and not isinstance(video, LiveVideo) and not is_cut_short:
                    self._write_overlay(output.folder / f"{name}{OVERLAY_SUFFIX}", video, found)
        self.result.videos[name] = found
        self.listener.finished(found)

    def _open(self, source: Path | str | Frames, stack: ExitStack) -> Video:
        if isinstance(source, Path) and source.is_dir():
            return open_video(source, self.fps or sequence_fps(source.parent))
        if not isinstance(source, str):
            return open_video(source, self.fps, keep=not self.online)
        if not self.online or self.masks == "sam2":
            remedy = "Use --online, with the default masks."
            raise InputError("a camera or stream can be read only once", remedy=remedy)
        return stack.enter_context(closing(LiveVideo(source, self.fps, self.stop)))

    def _writing(
        self, out: Path | str, name: str, source: Path | str | Frames
    ) -> AbstractContextManager[Output]:
        recording: Path | Input
        if isinstance(source, str):
            shown = live_names(source)[1]
            recording = Input.in_memory(shown, shown.encode(errors="replace"))
        elif isinstance(source, Path):
            recording = source
        else:
            recording = Input.in_memory("frames in memory", *map(np.asarray, source))
        labels = [f"{name}{tubes_json.SUFFIX}", f"{name}{events.SUFFIX}"]
        return writing_results(
            out,
            "detect",
            name=name,
            inputs=[recording],
            also_reads=[self.detector.run / MODEL_FILE] if self.detector.run else [],
            files=[*labels, f"{name}{OVERLAY_SUFFIX}"],
            overwrite=self.overwrite,
            keep_earlier=[] if self.overwrite else labels,
        )

    def _doubts(self, video: Video) -> list[str]:
        if not video.fps_is_known:
            return [f"It states no rate, so {video.fps:g} frames a second were assumed. Give --fps."]
        if self.fps and abs(self.fps / video.fps - 1) > 0.01:
            return [f"It has its own rate, {video.fps:g} frames a second, so --fps was not used."]
        return []

    def warn(self, name: str, warnings: list[str]) -> list[str]:
        for warning in warnings:
            self.result.warnings.append(f"{name}: {warning}")
            self.listener.warned(self.result.warnings[-1])
        return warnings

    def _watch(self, video: Video, name: str, output: Output | None) -> VideoTubes:
        """Each action is on disk before the listener hears that it has ended."""
        lag, delay = self.detector.decision_lag(video, self.delay)
        journal = None
        if output:
            facts = without_tubes(video, name)
            start_journal(output.folder / name, facts, self.detector.classes, output.inputs)
            # A file can be searched again, so its earlier results stay until the new ones are whole.
            in_place = isinstance(video, LiveVideo) or not output.replaces
            journal = Journal((output.publish() if in_place else output.folder) / name, facts)
        self.listener.began(name, delay)
        tubes: list[Tube] = []
        progress = partial(self.listener.advanced, name)
        masks = "auto" if self.masks == "sam2" else self.masks  # Those are made afterwards, at full size.
        for event in self.detector.follow(video, lag, self.stop, progress, masks):
            facts = without_tubes(video, name)
            if isinstance(video, LiveVideo):
                video.times.pin(event.frame)
            if tube := event.finished:
                tubes.append(tube)
                stored = journal and journal.add(tube, facts)
                if stored and tube.masks and isinstance(video, LiveVideo):
                    tube.masks = stored
            self.listener.happened(name, event, facts.seconds(event.frame))
        found = replace(without_tubes(video, name), tubes=sorted(tubes, key=lambda tube: tube.start))
        if journal:
            journal.update(found)
        return found

    def _write_overlay(self, path: Path, video: Video, found: VideoTubes) -> None:
        """The overlay reads every frame, so it may meet damage that detection stepped over."""
        try:
            write_overlay(path, video, found, self.detector.classes)
        except InputError as error:
            self.fail(error)
