"""What every experiment shares: its folder, cache, logger, processes and trainers."""

import inspect
import logging
import math
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Self, TypeVar

import pytorch_lightning as pl
import torch
import torch.distributed as dist
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning.callbacks import Checkpoint, ProgressBar, RichProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from rich.console import Console

from motionrec.core.errors import InputError
from motionrec.io.files import run_folder
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.io.files.writing import write_json
from motionrec.runtime.imports import locate
from motionrec.runtime.paths import at_home
from motionrec.runtime.settings import checked
from motionrec.training import processes
from motionrec.training.callbacks import checkpoints
from motionrec.training.config import factory
from motionrec.training.dashboard import Dashboard

Item = TypeVar("Item")
_LIGHTNING_ADVICE = (
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*isinstance\(treespec, LeafSpec\)",
    r".*module\(s\) in eval mode",
)


class _ProgressBar(RichProgressBar):
    """Shows the training loss as it was last logged, since to read it at each step would hold a GPU up."""

    _loss: Mapping[str, float] = {}

    def get_metrics(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> dict[str, Any]:
        logged = trainer.logged_metrics
        if "train/loss" in logged and trainer.global_step % max(1, trainer.log_every_n_steps) == 0:  # type: ignore[attr-defined]
            self._loss = {"train/loss": float(logged["train/loss"])}
        shown = {**self._loss, **super().get_metrics(trainer, pl_module)}
        shown.pop("v_num", None)  # the logger's version means nothing here
        return shown


class Run:
    """One job. An experiment's `workflow` takes it, writes `report.html` and returns flat metrics.

    With several devices, each process runs the whole workflow: see `is_main`, `shard` and `gather`.
    """

    def __init__(
        self, config: DictConfig, folder: Path, overrides: Sequence[str] = (), sweep: str = ""
    ) -> None:
        self.config = config
        self.folder = folder
        self.resolved: dict[str, Any] = at_home(
            OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        )
        self.cache = Path(self.resolved["cache_dir"])
        self.fast_dev_run = bool(self.resolved["trainer"].get("fast_dev_run"))
        self.overrides = overrides
        self._sweep = sweep
        self._started = time.monotonic()
        self._inputs: dict[str, str] = {}
        written: Any = OmegaConf.to_container(config)
        self._written = run_folder.flatten(written)
        root = self.resolved["data"].get("root")
        self.data_root = None if root is None else Path(str(root))
        if self.data_root and not (str(root) and self.data_root.exists()):
            remedy = "Correct data.root, or leave it out to use the generated sample."
            raise InputError("no such folder", file=root, remedy=remedy)
        if type(config.seed) is not int or not 0 <= config.seed < 2**32:
            raise InputError(f"seed is {config.seed!r}", remedy="Give a whole number from 0 to 4294967295.")
        self.rank = 0
        self.processes = 1
        self.console = Console(markup=False, highlight=False)
        self._check_trainer()
        self._users_callbacks = self._callback_factories()
        self._given_checkpoint = self._read_ckpt_path()
        if "optimizer._partial_" in self._written:
            self._try_optimizer()

    @property
    def generated(self) -> bool:
        return self.data_root is None

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes to the run folder."""
        return self.rank == 0

    @cached_property
    def device(self) -> torch.device:
        """Where this process trains."""
        return self.trainer().strategy.root_device

    def __enter__(self) -> Self:
        resolved = self.resolved
        logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        for advice in _LIGHTNING_ADVICE:
            warnings.filterwarnings("ignore", advice)
        with ExitStack() as stack:
            hardware = {
                key: value for key, value in self._trainer_settings().items() if key in processes.HARDWARE
            }
            self.folder = stack.enter_context(processes.process_group(resolved, self.folder, hardware))
            stack.enter_context(processes.exit_on_sigterm())
            if dist.is_initialized():
                self.rank = dist.get_rank()
                self.processes = dist.get_world_size()
            self.console.quiet = not self.is_main
            if self.is_main:
                stack.enter_context(run_folder.claim(self.folder, resolved, self.overrides, self.data_root))
            self.gather([])
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            self.logger = self.build("logger", save_dir=str(self.folder))
            self.dashboard = stack.enter_context(Dashboard(self.logger if self.is_main else None))
            self.dashboard.start(resolved, " ".join(self.overrides) or self.config.name, self._sweep)
            self._exits = stack.pop_all()
        if self.generated:
            self.console.print("No data.root was given, so this run uses a generated sample.")
        pl.seed_everything(self.config.seed, workers=True, verbose=False)
        return self

    def __exit__(self, *error: Any) -> None:
        with suppress(OSError):
            self.logger.finalize("failed" if error[0] else "success")
        self._exits.__exit__(*error)

    def build(self, key: str, base: type = object, /, **offered: Any) -> Any:
        """Build the part of the config that has a `_target_` at `key`, such as `data` or `callbacks.mine`.

        It gets those of the `offered` arguments, and `run`, that it takes. They win over the config's.
        It must be an instance of `base`.
        """
        part = self.factory(key, *offered)(run=self, **offered)
        if not isinstance(part, base):
            remedy = f"Derive it from {base.__module__}.{base.__name__}."
            raise InputError(f"this experiment cannot use a {type(part).__name__}", place=key, remedy=remedy)
        return part

    def factory(self, key: str, *replaced: str) -> Callable[..., Any]:
        """Check the settings at `key` now, for a part that can be built only later."""
        node: Any = self.resolved
        for name in key.split("."):
            if not isinstance(node, dict) or node.get(name) is None:
                raise InputError(f"this experiment needs the setting {key}", remedy="Do not remove it.")
            node = node[name]
        return factory(node, key, self._written, replaced)

    def depends_on(self, name: str, digest: str) -> None:
        """Refuse to go on with earlier work if the input `name`, such as "the labels", had another digest."""
        self._inputs[name] = digest
        if self.is_main:
            run_folder.record_input(self.folder, name, digest)

    def shard(self, items: Sequence[Item]) -> list[Item]:
        """This process's share; no item goes to two."""
        return list(items[self.rank :: self.processes])

    def gather(self, share: Sequence[Item]) -> list[Item]:
        """The results of every process's `shard`, in the items' order. Waits until all have called it."""
        shares = processes.gather_objects(list(share))
        return [item for item in chain(*zip_longest(*shares, fillvalue=self)) if item is not self]

    def trainer(self, callbacks: Sequence[pl.Callback] = (), **settings: Any) -> pl.Trainer:
        """A trainer for one stage, with the user's callbacks after the stage's own.

        What the user has set in `trainer` wins over the stage's `settings`, but for the hardware and the
        progress bar. `trainer.fast_dev_run` is left to `fit`, so that no result leaves data out.
        """
        given = self._trainer_settings()
        given.pop("fast_dev_run", None)
        merged = {"logger": self.logger, "default_root_dir": self.folder, "enable_model_summary": False}
        merged |= {"num_sanity_val_steps": 0, "log_every_n_steps": 10} | settings | given
        merged |= {key: settings[key] for key in processes.HARDWARE if key in settings}
        has_validation = settings.get("limit_val_batches") != 0
        if not has_validation:
            merged |= {"limit_val_batches": 0, "val_check_interval": None}
        shows_bar = merged.get("enable_progress_bar", True) and settings.get("enable_progress_bar", True)
        added = [make(run=self) for make in self._users_callbacks]
        if not has_validation:  # they would wait for a figure that this stage lacks
            added = [one for one in added if not str(getattr(one, "monitor", "")).startswith("val")]
        callbacks = [one for one in (*callbacks, *added) if shows_bar or not isinstance(one, ProgressBar)]
        if shows_bar and not any(isinstance(one, ProgressBar) for one in callbacks):
            callbacks.append(_ProgressBar())
        merged.setdefault("enable_checkpointing", any(isinstance(one, Checkpoint) for one in callbacks))
        plugins = [*processes.environment_plugins(), *merged.get("plugins", ())]
        if not any(isinstance(plugin, pl.plugins.CheckpointIO) for plugin in plugins):
            plugins.append(checkpoints.PlainCheckpoints())
        merged |= {"callbacks": callbacks, "plugins": plugins, "enable_progress_bar": shows_bar}
        try:
            trainer = locate(self.resolved["trainer"]["_target_"], "trainer._target_")(**merged)
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise InputError(
                str(error).rstrip("."), place="trainer", remedy="Correct the override."
            ) from None
        processes.leave_sigterm_alone(trainer)
        return trainer

    def fit(
        self,
        stage: str,
        module: pl.LightningModule,
        data: pl.LightningDataModule,
        callbacks: Sequence[pl.Callback] = (),
        *,
        alone: bool = False,
        **settings: Any,
    ) -> pl.Trainer:
        """Train one stage, whose name is unique in the run, from where an earlier attempt got to.

        The global generators are seeded anew for each epoch. Any other state must be in a `state_dict`.
        A stage trained `alone` belongs to this process, which waits for no other and logs nothing.
        """
        if alone:
            strategy = pl.strategies.SingleDeviceStrategy(self.device)
            settings = {"logger": False} | settings | {"strategy": strategy, "devices": 1, "num_nodes": 1}
        if self.fast_dev_run:
            trainer = self.trainer(
                callbacks, fast_dev_run=self.resolved["trainer"]["fast_dev_run"], **settings
            )
            if settings.get("limit_val_batches") == 0:
                trainer.limit_val_batches = 0
            trainer.fit(module, datamodule=data)
            return trainer
        path = self.folder / run_folder.CHECKPOINTS / f"{stage.replace('/', '-').replace('=', '-')}.ckpt"
        origin = {"stage": path.stem, "workflow": self.config.workflow, "inputs": self._inputs}
        saver = checkpoints.BetweenEpochs(path, self.config.checkpoint_seconds, self.config.seed, origin)
        trainer = self.trainer([saver, *callbacks], **settings)
        source, state = self._starting_point(path, trainer)
        if not alone:
            self.gather([])  # No process may find a checkpoint that another has written since.
        if state.get("finished"):
            self.console.print(f"{stage}: already trained.")
            checkpoints.restore_finished(state, trainer, module, callbacks)
        else:
            if state:
                self.console.print(f"{stage}: resuming after epoch {state['epoch']}.")
            trainer.fit(module, datamodule=data, ckpt_path=source if state else None)
            if trainer.is_global_zero:
                save_weights(path, checkpoints.finished_state(trainer, callbacks) | {"origin": origin})
        checkpoints.reseed(self.config.seed, stage)
        return trainer

    def finish(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Log and store the workflow's metrics, which marks the run as finished."""
        if self._given_checkpoint and all(self.gather([self._given_checkpoint["unused"]])):
            remedy = "Give a checkpoint of a run with the same stages."
            raise InputError(
                "belongs to no stage of this run", file=self.resolved["ckpt_path"], remedy=remedy
            )
        fields = {"generated_sample": self.generated} | {name: _plain(metrics[name]) for name in metrics}
        if self.fast_dev_run:
            fields["fast_dev_run"] = True
            self.console.print("This was a fast_dev_run: it checks the set-up, and its figures mean nothing.")
        if self.is_main:
            numbers = {name: value for name, value in fields.items() if type(value) in (int, float)}
            self.logger.log_metrics(numbers)
            self.dashboard.table("results", ["metric", "value"], list(numbers.items()))
            self.dashboard.page("report", self.folder / "report.html")
            write_json(self.folder / run_folder.METRICS, fields)
        self.console.print(f"Finished in {time.monotonic() - self._started:.0f} s.")
        self.console.print(f"Report: {self.folder / 'report.html'}", soft_wrap=True)
        return fields

    def _check_trainer(self) -> None:
        """Lightning would take a mistyped number as text, and fail only once it trains."""
        for name, parameter in inspect.signature(pl.Trainer).parameters.items():
            if isinstance(value := self.resolved["trainer"].get(name), str):
                checked(parameter.annotation, value, f"trainer.{name}")

    def _trainer_settings(self) -> dict[str, Any]:
        """Those that are set. They are built anew, because a strategy or profiler serves one trainer."""
        node = {key: value for key, value in self.resolved["trainer"].items() if value is not None}
        node.pop("callbacks", None)
        return factory(node | {"_partial_": True}, "trainer", self._written)().keywords

    def _callback_factories(self) -> list[Callable[..., Any]]:
        """For the callbacks of the config that the workflow does not place itself."""
        placed = getattr(locate(self.config.workflow, "workflow"), "reads", ())
        nodes: dict[str, Any] = {}
        for section, group in (
            ("callbacks", self.resolved.get("callbacks")),
            ("trainer.callbacks", self.resolved["trainer"].get("callbacks")),
        ):
            if isinstance(group, dict) and "_target_" not in group:
                nodes |= {f"{section}.{name}": node for name, node in group.items()}
            elif isinstance(group, list):
                nodes |= {f"{section}.{index}": node for index, node in enumerate(group)}
            else:
                nodes[section] = group
        factories = {
            key: factory(node, key, self._written)
            for key, node in nodes.items()
            if node is not None and key not in placed
        }
        for key in factories:
            target = locate(nodes[key]["_target_"], key)
            if isinstance(target, type) and not issubclass(target, pl.Callback):
                remedy = "Derive it from pytorch_lightning.Callback."
                raise InputError(f"{nodes[key]['_target_']} is not a callback", place=key, remedy=remedy)
        return list(factories.values())

    def _try_optimizer(self) -> None:
        """So that a wrong value is found before the data are prepared."""
        make = self.build("optimizer")
        try:
            make([torch.nn.Parameter(torch.zeros(2, 2))])
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                str(error).rstrip("."), place="optimizer", remedy="Correct the override."
            ) from None

    def _read_ckpt_path(self) -> dict[str, Any]:
        """Where the checkpoint at `ckpt_path` came from; empty without one."""
        if self.resolved.get("ckpt_path") is None:
            return {}
        path = Path(str(self.resolved["ckpt_path"]))
        if not path.is_file() or "state_dict" not in (state := load_weights(path)):
            remedy = "Give a .ckpt file of an earlier run. To fine-tune a finished model, use init_from=RUN."
            raise InputError("is not a checkpoint", file=path, remedy=remedy)
        origin = {"stage": path.stem, "workflow": self.config.workflow, "inputs": {}} | state.get(
            "origin", {}
        )
        if origin["workflow"] != self.config.workflow:
            raise InputError(
                "is a checkpoint of another experiment", file=path, remedy="Name that experiment."
            )
        return origin | {"unused": True}

    def _starting_point(self, own: Path, trainer: pl.Trainer) -> tuple[Path, dict[str, Any]]:
        """A stage's checkpoint and its content. The folder's own is later than the one at `ckpt_path`."""
        given = self._given_checkpoint
        is_given = given.get("stage") == own.stem
        if is_given:
            given["unused"] = False
        if own.exists():
            try:
                return own, load_weights(own)
            except InputError:
                self.console.print(f"{own} is damaged, so that stage starts again.", soft_wrap=True)
        if not is_given:
            return own, {}
        path = Path(self.resolved["ckpt_path"])
        state = load_weights(path)
        remedy = "To train its model further, use init_from=RUN."
        for name, digest in given["inputs"].items():
            if self._inputs.get(name) != digest:
                raise InputError(f"was saved before {name} changed", file=path, remedy=remedy)
        if state.get("finished") and state.get("max_epochs", trainer.max_epochs) != trainer.max_epochs:
            raise InputError("holds a finished stage, without its optimiser", file=path, remedy=remedy)
        return path, state


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
