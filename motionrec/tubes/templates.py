"""Motion templates: linear models on the motion in an actor's box, which correct the dense head's scores."""

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from motionrec.tubes.pooling import Regions, motion_map, pool
from motionrec.tubes.streams import Motions

Features = Float[np.ndarray, "examples stack 3 cells cells"]

CELLS, _CONTEXT = 7, 1.4
_MIN_EXAMPLES, _FOLDS, _MIN_AUC, _C = 30, 3, 0.65, 0.005


def template_features(motions: Motions, regions: Regions) -> Float[Tensor, "regions stack 3 cells cells"]:
    return pool(motion_map(motions), regions, CELLS, context=_CONTEXT).unflatten(1, (-1, 3))


class MotionTemplates(nn.Linear):
    """For each class, the log odds that its actor is acting and not idle. They are 0 until fitted."""

    def __init__(self, stack: int, classes: int) -> None:
        super().__init__(stack * 3 * CELLS**2, classes)

    def reset_parameters(self) -> None:
        self.requires_grad_(False).weight.zero_()
        self.bias.zero_()

    def rescore(self, motions: Motions, regions: Regions, scores: Float[Tensor, "regions classes"]) -> Tensor:
        """Only lowers scores: a template has not seen other classes' actors, and may fire on them."""
        with torch.autocast(scores.device.type, enabled=False):
            acting = self(template_features(motions, regions).flatten(1)).sigmoid()
        return scores * (2 * acting).clamp(max=1)


def fit_template(
    features: Features,
    wanted: Bool[np.ndarray, " examples"],
    sources: Int[np.ndarray, " examples"],
    mirror: bool,
) -> Float[np.ndarray, " weights_and_bias"]:
    """Logistic regression, or zeros unless it also works on `sources` (videos) that it was not fitted to."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    nothing = np.zeros(np.prod(features.shape[1:]) + 1)
    if min(wanted.sum(), (~wanted).sum()) < _MIN_EXAMPLES:
        return nothing
    if mirror:
        features = np.concatenate(
            [features, features[..., ::-1] * np.array([-1, 1, 1], np.float32)[:, None, None]]
        )
        wanted, sources = np.tile(wanted, 2), np.tile(sources, 2)
    flat, folds = features.reshape(len(features), -1), np.unique(sources, return_inverse=True)[1] % _FOLDS
    model, held_out = (
        LogisticRegression(C=_C, class_weight="balanced", tol=1e-3, max_iter=200),
        np.zeros(len(flat)),
    )
    for fold in np.unique(folds):
        if len(set(wanted[folds != fold])) == 2:
            held_out[folds == fold] = model.fit(flat[folds != fold], wanted[folds != fold]).decision_function(
                flat[folds == fold]
            )
    if roc_auc_score(wanted, held_out) < _MIN_AUC:
        return nothing
    model.fit(flat, wanted)
    return np.r_[model.coef_[0], model.intercept_]
