"""The stages of the tube experiments: train, score, refit, decode and report."""

from typing import Any

from motionrec.training.config import reads
from motionrec.training.run import Run
from motionrec.training.tubes.datamodule import TubeDataModule
from motionrec.training.tubes.earlier_run import EarlierRun
from motionrec.training.tubes.modules import TubeModule, network_settings
from motionrec.training.tubes.pretrained.datamodule import FeatureDataModule
from motionrec.training.tubes.pretrained.module import HeadModule
from motionrec.training.tubes.results import write_results
from motionrec.training.tubes.stages import fit, fit_head, predict


@reads("reuse", "init_from", "callbacks.weight_averaging", "callbacks.decode_tubes")
def train_tubes(run: Run) -> dict[str, Any]:
    run.factory("model")  # Wrong settings are refused before the data are read.
    network_settings(run.resolved["network"])
    decoding = run.build("callbacks.decode_tubes")
    earlier = EarlierRun.of(run)
    data = run.build("data", TubeDataModule, earlier=earlier)
    module = run.build("model", TubeModule, dataset=data.dataset, analysis=data.analysis, earlier=earlier)
    if not (earlier and earlier.is_reused):
        fit(run, "networks", module, data)
        if data.schedule.refit and data.dataset.val:
            predict(run, module, data.without_test())  # while the networks have not seen these clips
            fit(run, "refit", module, data.for_refit())
    predict(run, module, data, decoding)
    return write_results(run, data.dataset, module.model, decoding)


@reads("reuse", "init_from", "callbacks.decode_tubes")
def train_head(run: Run) -> dict[str, Any]:
    run.factory("model")  # Wrong settings are refused before the data are read.
    decoding = run.build("callbacks.decode_tubes")
    earlier = EarlierRun.of(run)
    data = run.build("data", FeatureDataModule, earlier=earlier)
    module = run.build("model", HeadModule, dataset=data.dataset, earlier=earlier)
    if not (earlier and earlier.is_reused):
        fit_head(run, "head", module, data)
        if data.dataset.val:
            predict(run, module, data.without_test())  # while the head has not seen these clips
            fit_head(run, "refit", module, data.for_refit())
    predict(run, module, data, decoding)
    return write_results(run, data.dataset, module.model, decoding)
