"""A pretended CUDA device, so that a machine without one can run the GPU's code paths.

The arithmetic stays on the CPU. Tensors that were sent to `cuda` are marked, say that they are there, and
keep CUDA's rules: they do not mix with the CPU's tensors or generators, and do not turn into arrays. It shows
nothing about speed, memory or CUDA's own kernels.

    python tests/simulated_gpu.py ARGUMENT...     runs the `motionrec` command on it
"""

import threading
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
PLACE = {"device": GPU, "is_cuda": True, "is_cpu": False, "get_device": 0}
# These take their place from their first argument, and the others may be anywhere.
FOLLOW_THE_FIRST = {"copy_", "expand_as", "view_as", "reshape_as", "new_tensor", "repeat_interleave"}
LEFT_ALONE = {"device", "_parse_to", "__set__", "_has_compatible_shallow_copy_type", "backward"}


def _memory(tensor):
    """What carries the mark, so that views and parameters share it."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage() if torch._C._has_storage(tensor) else tensor


def _on_gpu(tensor):
    return hasattr(_memory(tensor), "on_gpu")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _placed(result, on_gpu):
    for tensor in _tensors(result) if on_gpu else ():
        _memory(tensor).on_gpu = True
    return result


def _is_gpu(device):
    return torch.device("cuda" if isinstance(device, int) else device).type == "cuda"


def _moved(tensor, to_gpu, **options):
    return _placed(tensor.to(copy=to_gpu != _on_gpu(tensor), **options), to_gpu)


def _to(tensor, *args, copy=False, memory_format=torch.preserve_format, **kwargs):
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor):
        to_gpu = _on_gpu(args[0])
    else:
        to_gpu = _on_gpu(tensor) if device is None else _is_gpu(device)
    source = _placed(tensor.clone(), _on_gpu(tensor)) if copy else tensor
    return _moved(source, to_gpu, dtype=dtype or tensor.dtype, memory_format=memory_format)


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = _is_gpu(device)
        return generator

    def __init__(self, device="cpu"):
        pass


class _Rules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in LEFT_ALONE:
            return function(*args, **kwargs)
        if name in ("to", "type_as"):
            return _to(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return _moved(args[0], name == "cuda")
        if name == "__deepcopy__":  # Its second argument holds everything that was copied before.
            return _placed(function(*args), _on_gpu(args[0]))
        if name == "pin_memory":
            return args[0]
        if name == "__get__":
            name = function.__self__.__name__
        tensors = _tensors((args, kwargs))
        on_gpu = any(map(_on_gpu, tensors))
        if on_gpu and name in PLACE:
            return PLACE[name]
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            on_gpu, kwargs = _is_gpu(kwargs["device"]), kwargs | {"device": "cpu"}
            if name in ("as_tensor", "asarray"):
                return _moved(function(*args, **kwargs), on_gpu)
        elif name in FOLLOW_THE_FIRST:
            on_gpu = _on_gpu(tensors[0])
        elif on_gpu:
            self._check(function, name, args, tensors)
        if (generator := kwargs.get("generator")) and getattr(generator, "on_gpu", False) != on_gpu:
            raise RuntimeError(f"{name} was given the generator of another device")
        return _placed(function(*args, **kwargs), on_gpu)

    @staticmethod
    def _check(function, name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("a CUDA tensor cannot become an array")
        if str(function).startswith(("mkldnn.", "onednn.", "quantized.")):
            raise RuntimeError(f"{function} runs only on the CPU")
        if name == "__getitem__":  # The indices may be on the CPU.
            tensors = tensors[:1]
        elif name == "__setitem__":  # An assignment to a slice is a copy.
            tensors = _tensors([args[0], args[2]]) if _tensors(args[1]) else []
        if any(tensor.ndim and not _on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors of both the GPU and the CPU")


@contextmanager
def simulated_gpu():
    """Within it, torch and Lightning find one GPU, in every thread that is started."""
    from motionrec.runtime.precision import has_bf16

    start_thread, make_autocast = threading.Thread.start, torch.autocast.__init__

    def start(thread):
        def run(run=thread.run):
            with _Rules():
                run()

        thread.run = run
        start_thread(thread)

    def autocast(self, device_type, *args, **kwargs):
        make_autocast(self, "cpu", *args, **kwargs)

    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_bf16_supported": has_bf16("cpu"),
        "is_current_stream_capturing": False,
        "get_device_capability": (7, 0),
        "get_device_name": "A simulated GPU",
        "get_rng_state_all": [],
        "get_device_properties": Mock(L2_cache_size=2**22, total_memory=2**33),
        "mem_get_info": (2**33, 2**33),
        "stream": nullcontext(),
        **dict.fromkeys(["set_device", "set_rng_state_all", "synchronize", "default_stream", "_lazy_init"]),
    }
    with ExitStack() as stack:
        stack.enter_context(
            patch.multiple(torch.cuda, **{k: Mock(return_value=v) for k, v in answers.items()})
        )
        stack.enter_context(patch.object(torch.accelerator, "current_accelerator", Mock(return_value=None)))
        stack.enter_context(patch.object(torch._C, "_cuda_clearCublasWorkspaces", Mock(), create=True))
        stack.enter_context(patch.object(threading.Thread, "start", start))
        stack.enter_context(patch.object(torch.autocast, "__init__", autocast))
        stack.enter_context(patch.object(torch, "Generator", _Generator))
        with _Rules():
            yield


if __name__ == "__main__":
    from motionrec.cli.main import main

    with simulated_gpu():
        main()
