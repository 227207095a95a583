"""The built-in horse, or a user's model, ready to fit."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from motionrec.body.joints import name_joints
from motionrec.body.priors import without_root
from motionrec.body.skinning import Body
from motionrec.core.errors import InputError
from motionrec.io.horses.body_models import ModelFile, PriorFile, read_model, read_prior
from motionrec.runtime.paths import takes_paths

if TYPE_CHECKING:
    from motionrec.body.model import BodyModel

BUILT_IN = Path(__file__).parent / "horse" / "horse.npz"


@takes_paths
def load_model(
    path: str | PathLike[str] | None = None, prior: str | PathLike[str] | None = None
) -> "BodyModel":
    """Load a body model. No code in the files is run.

    Args:
        path: An hSMAL, SMAL or learned model, as a pickle or an `.npz`. By default, the built-in horse.
        prior: A pose prior to use in place of the model's own.

    Returns:
        A torch module that turns shape, poses and translations into vertices.
    """
    from motionrec.body.model import BodyModel

    return BodyModel.of(load_body(path, prior))


def load_body(path: str | PathLike[str] | None = None, prior: str | PathLike[str] | None = None) -> Body:
    """`load_model` in NumPy, which spares the second that torch takes to load."""
    source = read_model(BUILT_IN if path is None else Path(path))
    if source.landmarks is None:
        from motionrec.body.transfer import equip

        _check_axes(source, Path(path or ""))
        source = equip(source, load_model())
    if prior is not None:
        source = replace(source, prior=_prior_for(len(source.parents), Path(prior)))
    return Body(source)


def _check_axes(source: ModelFile, path: Path) -> None:
    """Landmarks, limits and priors all take x as forward and z as up, and would be silently misplaced."""
    names = name_joints(source.parents)
    if "Head" not in names:
        return
    joints = source.regressor @ source.template
    feet = joints[[index for index, name in enumerate(names) if name.endswith(("Toe", "Foot", "FootBack"))]]
    forward = joints[names.index("Head")] - joints[0]
    up = joints[0] - feet.mean(0)
    if forward[0] <= abs(forward[1]) or up[2] <= abs(up[1]):
        remedy = "Turn the model so that x is forward, y left and z up, as in hSMAL."
        raise InputError(
            "does not face along x with z up", file=path, place="key 'v_template'", remedy=remedy
        )


def _prior_for(joints: int, path: Path) -> PriorFile:
    prior = read_prior(path)
    size = len(prior.mean)
    if size == 3 * joints - 3:
        return prior
    # SMAL's prior covers 35 joints with the root; its 33-joint model lacks the last two, the ears.
    if size == 3 * joints or (size, joints) == (105, 33):
        return without_root(prior, joints)
    raise InputError(
        f"has {size} angles, expected {3 * joints - 3} for a model with {joints} joints",
        file=path,
        place="key 'mean_pose'",
        remedy="Give the prior that belongs to this model.",
    )
