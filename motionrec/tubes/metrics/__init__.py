"""How well found tubes agree with true ones. Videos are paired by name; see docs/tube-data.md."""

from motionrec.tubes.metrics.average_precision import frame_map, video_map
from motionrec.tubes.metrics.evaluation import Evaluation, evaluate
from motionrec.tubes.metrics.liris import liris_f1

__all__ = ["Evaluation", "evaluate", "frame_map", "liris_f1", "video_map"]
