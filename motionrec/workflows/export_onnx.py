"""`motionrec export RUN --to onnx`: a run's networks as one graph, for deployment."""

import json
import logging
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from motionrec.core.errors import InputError
from motionrec.io.files.outputs import writing_results
from motionrec.io.files.run_folder import model_file
from motionrec.runtime.paths import takes_paths
from motionrec.workflows.onnx_graphs import Graph, graph_of

_TOLERANCE = 1e-3
_EXPORTED = "tubes, liris_hms, liris_ss, horse_pose or lameness"


@takes_paths
def export_onnx(run: Path | str, out: Path | str, *, overwrite: bool = False) -> Path:
    """Write the networks of a run as ONNX, and check that ONNX Runtime gives the same outputs.

    Args:
        run: The folder of a finished run of `tubes`, `liris_hms`, `liris_ss`, `horse_pose` or `lameness`.
        out: A file that ends in `.onnx`, or a folder that gets `model.onnx`.
        overwrite: Replace the export of another model.

    Returns:
        The file. docs/onnx.md describes its inputs, outputs and metadata.
    """
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError("the export needs ONNX", remedy='Run: pip install "motionrec[onnx]"')
    run, out = Path(run), Path(out)
    stored = model_file(run)
    if stored is None:
        remedy = f"Give the folder of a finished run of {_EXPORTED}."
        raise InputError("holds no trained network", file=run, remedy=remedy)
    file = out if out.suffix.lower() == ".onnx" else out / "model.onnx"
    with (
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
        torch.random.fork_rng([]),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),  # ONNX has none of oneDNN's layers.
    ):
        torch.default_generator.manual_seed(0)
        graph = graph_of(stored).eval().requires_grad_(False)
        with writing_results(
            file.parent, "export", name=file.name, inputs=[stored], files=[file.name], overwrite=overwrite
        ) as output:
            inputs = graph.example(other=True)
            expected = [value.numpy() for value in graph(*inputs)]
            _exported(graph, run).save(output.folder / file.name, external_data=False)
            if (
                not graph.difference(expected, _outputs(graph, output.folder / file.name, inputs))
                <= _TOLERANCE
            ):
                remedy = "Train with the default networks, or update torch and onnxruntime."
                raise InputError("gives other outputs in ONNX Runtime", file=run, remedy=remedy)
    return file


def _exported(graph: Graph, run: Path) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        program: Any = torch.onnx.export(
            graph,
            graph.example(other=False),
            input_names=graph.inputs,
            output_names=graph.outputs,
            dynamic_shapes=list(graph.free_axes),
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        remedy = f"Train with networks that torch.onnx can export, such as the default ones of {_EXPORTED}."
        raise InputError(f"cannot be exported ({reason})", file=run, remedy=remedy) from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which name the folders of this computer
    program.model.metadata_props.update({name: json.dumps(value) for name, value in graph.metadata.items()})
    return program


def _outputs(graph: Graph, file: Path, inputs: Sequence[Tensor]) -> list[np.ndarray]:
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return session.run(None, {name: value.numpy() for name, value in zip(graph.inputs, inputs, strict=True)})
