from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from motionrec.training.tubes.schedule import Pace, Schedule

AUTO = Schedule(4, 6000, 200_000, "auto", 0.05, 1, 0.07, 0.4)


def test_a_gpu_takes_half_as_many_batches_of_four_times_the_size():
    assert AUTO.pace(5600, 1, on_gpu=False) == Pace(14, 100, 16, 1)
    assert AUTO.pace(5600, 1, on_gpu=True) == Pace(7, 100, 64, 2**0.5)


@given(st.integers(1, 100_000), st.integers(1, 8))
def test_a_gpu_never_gets_fewer_frames_or_too_few_batches(steps, processes):
    plain, scaled = (AUTO.pace(steps, processes, on_gpu) for on_gpu in (False, True))
    batches = scaled.epochs * scaled.batches
    assert batches >= min(500, plain.epochs * plain.batches)
    assert batches * scaled.batch_frames * processes >= 0.97 * AUTO.frames(steps)
    assert scaled.batch_frames == 16 or scaled.batch_frames * processes <= 65
    assert replace(AUTO, batch_frames=16).pace(steps, processes, on_gpu=True) == plain
