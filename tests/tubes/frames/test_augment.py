import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motionrec.tubes.frames.augment import Augmentation, crop, random_view


@given(st.integers(0, 999), st.sampled_from([0, 1]))
def test_a_view_moves_picture_motion_and_boxes_together_and_a_flip_negates_flow_x(seed, flip):
    image, stack = np.zeros((192, 256, 3), np.uint8), np.zeros((2, 96, 128, 3), np.int8)
    image[60:140, 100:140], stack[:, 30:70, 50:70] = 255, [40, -20, 45]
    settings = Augmentation((160, 128), zoom=1.5, stretch=1.3, shift=0.2, flip=flip, colour=0, speed=1)
    view = random_view((256, 192), np.array([120, 100]), settings, np.random.default_rng(seed))
    [box], _ = view.boxes(np.array([[100.0, 60, 140, 140]]))
    [shown], [motion] = (part.numpy() for part in crop([view], [image], [stack]).rendered())
    for mask, scale in ((shown[..., 0] > 200, 1), (motion[..., 5] > 22, 2)):
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        assert np.array([x, y, x + width, y + height]) * scale == pytest.approx(box, abs=2)
    middle = motion[int(box[1] + box[3]) // 4, int(box[0] + box[2]) // 4]
    assert middle.tolist() == [-40 if flip else 40, -20, 45] * 2


def warped(picture, view, shrink, border):
    centred = np.column_stack([np.diag(view.scale), view.offset / shrink + (view.scale - 1) / 2])
    size = [side // shrink for side in view.size]
    return cv2.warpAffine(picture.astype(np.float32), centred, size, borderValue=[border] * 3)


@given(st.integers(0, 999))
def test_a_batch_of_mixed_sizes_is_what_opencv_gives_frame_by_frame(seed):
    rng = np.random.default_rng(seed)
    settings = Augmentation((64, 32), zoom=1.9, stretch=1.4, shift=1.5, flip=0.5, colour=0.6, speed=1.3)
    sizes = [(96, 64), (32, 32), (64, 160)]
    views = [random_view(size, None, settings, rng) for size in sizes]
    images = [cv2.blur(rng.integers(0, 256, (h, w, 3), np.uint8), (3, 3)) for w, h in sizes]
    stacks = [rng.integers(-30, 30, (2, h // 2, w // 2, 3), np.int8) + np.int8(90) for w, h in sizes]
    rendered = crop(views, images, stacks).rendered()
    for view, image, stack, shown, motion in zip(views, images, stacks, *rendered, strict=True):
        # Some versions of OpenCV interpolate in steps of 1/32 of a pixel.
        assert np.abs(shown.numpy() - warped(cv2.transform(image, view.colour), view, 1, 128)).max() < 5
        gains = view.gain * np.array([np.sign(view.scale[0]), 1, 1])
        expected = np.dstack([warped(layer, view, 2, 0) * gains for layer in stack]).clip(-127, 127)
        assert np.abs(motion.numpy() - expected).max() < 5
