"""A run folder's own records: `config.yaml`, `job.json` and `metrics.json`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from motionrec.core.errors import InputError
from motionrec.io.files.fingerprints import file_states, fingerprint
from motionrec.io.files.writing import FORMAT_VERSION, write_json, write_text
from motionrec.runtime.paths import at_home

CONFIG = "config.yaml"
JOB = "job.json"
METRICS = "metrics.json"
CHECKPOINTS = "checkpoints"
# The data are known by their fingerprint, however their path is spelt.
_NO_EFFECT_ON_RESULTS = (
    "logger.",
    "cache_dir",
    "checkpoint_",
    "trainer.enable_",
    "trainer.log_",
    "format_",
    "data.root",
)
# Settings and sections by their former names, which overrides, users' configs and stored runs may still use.
RENAMED: dict[str, str] = {
    "recipe.network.kernel": "recipe.network.kernel_size",
    "recipe.statistics": "recipe.kernel_classifier.share",
    "recipe.training.least_windows": "recipe.training.min_windows",
    "network.trunks": "network.backbones",
    "network.pruning.most": "network.pruning.max_regions",
    "proposals.search.most": "proposals.search.max_boxes",
    "proposals.segmentation.power_set": "proposals.power_set",
    "proposals.segmentation.most_components": "proposals.max_components",
    "schedule.learning_rate": "optimizer.lr",
    "schedule.weight_decay": "optimizer.weight_decay",
}
_NEW_DEFAULTS = ("decoder.", "trainer.", "workflow")
_KEPT_DEFAULTS = (
    *("network.backbones.", "network.pruning.min_score", "schedule.passes", "schedule.flow_rate"),
    *("schedule.batch_frames", "optimizer.lr"),
)
_OWN_FOLDERS = {"outputs", "multirun", "__pycache__"}
_NEW_FOLDER = "Give another hydra.run.dir, or delete this folder."


MODEL_KINDS = {"model.pt": "tubes", "classifier.pt": "lameness", "pose.pt": "pose"}


def is_run_folder(path: Path) -> bool:
    return (path / CONFIG).is_file() and any((path / name).is_file() for name in (JOB, METRICS))


def model_file(folder: Path) -> Path | None:
    """The trained model that a run has left, whatever its kind."""
    return next((folder / name for name in MODEL_KINDS if (folder / name).is_file()), None)


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"has no {CONFIG}", file=folder, remedy="Give a folder that training wrote.")
    try:
        config = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, OSError, ValueError):
        config = None
    if not isinstance(config, dict) or config.get("format_version") != FORMAT_VERSION:
        raise InputError("is not the config of a run", file=path, remedy="Give a folder that training wrote.")
    return {str(key): value for key, value in config.items()}


def read_record(path: Path) -> dict[str, Any]:
    """`job.json` or `metrics.json`; empty if it has not been written."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError):
        raise InputError("is damaged", file=path, remedy="Restore or delete it.") from None


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings under the dotted names that overrides use."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def lies_in(key: str, section: str) -> bool:
    return f"{key}.".startswith(f"{section}.")


def current_name(key: str) -> str:
    for old, new in RENAMED.items():
        if lies_in(key, old):
            key = new + key.removeprefix(old)
    return key


def overridden(override: str) -> str:
    """The setting or section that an override changes."""
    return current_name(override.lstrip("+~").partition("=")[0])


def released_settings(folder: Path, overrides: Sequence[str]) -> dict[str, Any]:
    """What a run of version 0.1 in `folder` must keep to be resumed, where the defaults have changed."""
    job = read_record(folder / JOB)
    if not job or "inputs" in job or not _holds_work(folder):
        return {}
    typed = [overridden(override) for override in (*overrides, *job.get("overrides", ()))]
    stored = {current_name(key): value for key, value in flatten(read_config(folder)).items()}
    return {
        key: value
        for key, value in stored.items()
        if key.startswith(_KEPT_DEFAULTS) and not any(lies_in(key, name) for name in typed)
    }


@contextmanager
def claim(
    folder: Path, config: dict[str, Any], overrides: Sequence[str], data: Path | None
) -> Iterator[None]:
    """Hold `folder` for one run. What an earlier run left there is kept only for the same config and data."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(
            "another run is writing here", file=folder, remedy="Give another hydra.run.dir."
        ) from None
    with lock:
        files = _data_files(data, [folder, Path(config["cache_dir"])]) if data else None
        inputs = {}
        if _holds_work(folder):
            _refuse_other_settings(folder, config, overrides)
            _refuse_other_files(folder, files)
            inputs = read_record(folder / JOB).get("inputs", {})
        for partial in (*folder.glob(".partial-*"), *folder.glob(f"{CHECKPOINTS}/.partial-*")):
            partial.unlink()
        write_text(folder / CONFIG, OmegaConf.to_yaml({"format_version": FORMAT_VERSION, **config}))
        job = {"overrides": list(overrides), "data_fingerprint": fingerprint(files), "inputs": inputs}
        write_json(folder / JOB, job)
        yield


def record_input(folder: Path, name: str, digest: str) -> None:
    """Note an input of the run that holds `folder`, unless the work there was done on another."""
    job = read_record(folder / JOB)
    if job["inputs"].setdefault(name, digest) != digest:
        raise InputError(f"holds a run from before {name} changed", file=folder, remedy=_NEW_FOLDER)
    write_json(folder / JOB, job)


def _holds_work(folder: Path) -> bool:
    if not (folder / CONFIG).exists():
        return False
    if not is_run_folder(folder) and not (folder / CONFIG).read_bytes().startswith(b"format_version"):
        raise InputError(
            f"holds a {CONFIG} that is not a run's", file=folder, remedy="Give another hydra.run.dir."
        )
    return not {path.name for path in folder.glob("[!.]*")} <= {CONFIG, JOB, "logs", "wandb"}


def _refuse_other_settings(folder: Path, config: Mapping[str, Any], overrides: Sequence[str]) -> None:
    before = {current_name(key): value for key, value in flatten(at_home(read_config(folder))).items()}
    now = flatten(config)
    keys = {*before, *now}
    job = read_record(folder / JOB)
    if "inputs" not in job:
        # A run of version 0.1 had other sections and defaults, so it is known by what was typed.
        typed = {*overrides} ^ {*job.get("overrides", ())}
        names = {overridden(override) for override in typed}
        shared = {key for key in before.keys() & now.keys() if not key.startswith(_NEW_DEFAULTS)}
        keys = shared | {key for key in keys if any(lies_in(key, name) for name in names)}
    for key in sorted(keys):
        if before.get(key) != now.get(key) and not key.startswith(_NO_EFFECT_ON_RESULTS):
            problem = f"holds a run with {key}={before.get(key)}, not {now.get(key)}"
            raise InputError(problem, file=folder, remedy=_NEW_FOLDER)


def _refuse_other_files(folder: Path, files: Sequence[tuple[str, int, int]] | None) -> None:
    job = read_record(folder / JOB)
    expected: str | None = fingerprint(files)
    if "inputs" not in job:  # version 0.1 left out the files' folders
        names = "".join(ascii((Path(name).name, *state)) for name, *state in files or ())
        expected = None if files is None else fingerprint(names)
    if job.get("data_fingerprint") != expected:
        root = read_config(folder)["data"]["root"]
        problem = f"holds a run on other data: it had data.root={root}, or those files have changed"
        raise InputError(problem, file=folder, remedy=_NEW_FOLDER)


def _data_files(root: Path, outputs: Sequence[Path]) -> list[tuple[str, int, int]]:
    """Without what runs themselves write, which may lie under `root` too."""
    written = {path.resolve() for path in outputs}

    def is_output(path: Path) -> bool:
        if path.is_dir():
            return path.name in _OWN_FOLDERS or path.resolve() in written or is_run_folder(path)
        return path.suffix in (".log", ".out")

    return [] if root.resolve() in written else file_states(root, skip=is_output)
