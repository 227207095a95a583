"""A mesh's silhouette, and how far its outline is from a mask's."""

import math
from functools import lru_cache

import numpy as np
from jaxtyping import Bool, Float, Int
from numba import float32, int32

from motionrec.core.camera import Size
from motionrec.runtime.kernels import kernel

GRID = 256
"""Cells along the mesh's longer side, for telling its outline from folds that other parts hide."""
FACING = 0.3
"""Pieces of outline can match only if the cosine between their normals is above this."""
SHALLOW, DEEP, SLOT = 0.03, 0.15, 0.8
"""Metres inside the model, and across, of the slots that other things cut into a mask."""
_FAR = 1e18
_SAMPLE_BITS = 511
"""The last bits of a squared gap, which are replaced by the number of its sample."""


def silhouette(
    pixels: Float[np.ndarray, "*frames vertices 2"], faces: np.ndarray, size: Size
) -> Bool[np.ndarray, "*frames h w"]:
    """The pixels whose centres lie inside a face that looks at the camera."""
    points = np.ascontiguousarray(pixels.reshape(-1, *pixels.shape[-2:]).mT, np.float32)
    return _layers(points, *_topology(faces), size)[0].reshape(*pixels.shape[:-2], *size[::-1]) != 0


def match_outlines(
    pixels: Float[np.ndarray, "frames vertices 2"],
    faces: Int[np.ndarray, "faces 3"],
    samples: Float[np.ndarray, "frames 5 samples"],
    reach: Float[np.ndarray, "frames 3"],
    size: Size,
) -> Float[np.ndarray, "frames vertices 4"]:
    """How each vertex should move for the two outlines to meet, by distances in both directions.

    Returns weighted sums of the normal (x and y), of the distance along it, and the weight: pixels of
    outline, less what the Geman-McClure function discounts. Its scale is `reach`: first where the mask
    sticks out, then where the model does, which may only mean that something hides the animal. The
    third column is the pixels in a metre.
    """
    frames, _, count = samples.shape
    assert count <= _SAMPLE_BITS + 1
    faces, edges = _topology(faces)
    # Everything is matched in the cells of a grid that fits the mesh.
    points = np.ascontiguousarray(pixels.mT, np.float32)
    corner = points.min(2, keepdims=True)
    zoom = (GRID - 1) / (points.max(2, keepdims=True) - corner).max(1, keepdims=True).clip(1e-3)
    points = (points - corner) * zoom
    samples = np.concatenate([(samples[:, :2] - corner) * zoom, samples[:, 2:4], samples[:, 4:] * zoom], 1)
    reach = np.ascontiguousarray(reach * zoom[:, 0], np.float32)
    picture = ((np.array([[0, size[0] - 1], [0, size[1] - 1]]) - corner) * zoom).astype(np.float32)

    layers, front = _layers(points, faces, edges, (GRID, GRID))
    counts = np.empty(frames, np.int32)
    ends, pieces = np.empty((frames, len(edges), 2), np.uint32), np.empty((frames, len(edges), 5), np.float32)
    _outline(points, edges, front, layers, counts, ends, pieces)
    sample_of, piece_of = np.empty((frames, len(edges)), np.int32), np.full((frames, count), -1, np.int32)
    gaps, own = np.full((frames, count), _FAR, np.float32), np.empty(count, np.float32)
    _nearest(counts, pieces, samples, own, own.view(np.int32), sample_of, piece_of, gaps)
    _forget_occluders(samples, layers, gaps, reach, piece_of)
    pulls = np.zeros((frames, pixels.shape[1], 4), np.float32)
    _pull(counts, ends, pieces, samples, sample_of, piece_of, reach, picture, 1 / zoom.ravel(), pulls)
    return pulls


def _topology(faces: Int[np.ndarray, "faces 3"]) -> tuple[np.ndarray, np.ndarray]:
    return _faces_and_edges(faces.astype(np.uint32).tobytes())


@lru_cache(maxsize=4)
def _faces_and_edges(stored: bytes) -> tuple[Int[np.ndarray, "faces 3"], Int[np.ndarray, "edges 4"]]:
    """An edge is two vertices, the face that runs from the first to the second, and that which runs back.

    At the rim of an open mesh, the last is the number of faces.
    """
    faces = np.frombuffer(stored, np.uint32).reshape(-1, 3).copy()
    ends = np.stack([faces.ravel(), np.roll(faces, -1, 1).ravel()], 1)
    order = np.lexsort(np.sort(ends, 1).T)
    paired = np.append((ends[order[:-1]] == ends[order[1:], ::-1]).all(1), False)
    paired &= ~np.roll(paired, 1)  # More than two faces may meet at an edge.
    backs = np.where(paired, np.roll(order, -1) // 3, len(faces))
    edges = np.column_stack([ends[order], order // 3, backs])[~np.roll(paired, 1)]
    return faces, edges.astype(np.uint32)


def _layers(
    points: Float[np.ndarray, "frames 2 vertices"], faces: np.ndarray, edges: np.ndarray, size: Size
) -> tuple[Int[np.ndarray, "frames h w"], Bool[np.ndarray, "frames faces+1"]]:
    """How many faces that look at the camera lie over each pixel, and which faces those are."""
    layers = np.zeros((len(points), size[1], size[0]), np.int8)
    front = np.zeros((len(points), len(faces) + 1), np.bool_)
    _count_layers(points, faces, edges, front, layers)
    return layers, front


@kernel
def _count_layers(
    points: np.ndarray, faces: np.ndarray, edges: np.ndarray, front: np.ndarray, layers: np.ndarray
) -> None:
    """Down a column, the count changes only where a face that looks at us meets one that does not."""
    frames, height, width = layers.shape
    for frame in range(frames):
        xs, ys, facing, counts = points[frame, 0], points[frame, 1], front[frame], layers[frame]
        for face in range(len(faces)):
            a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
            facing[face] = (xs[b] - xs[a]) * (ys[c] - ys[a]) < (ys[b] - ys[a]) * (xs[c] - xs[a])
        for edge in range(len(edges)):
            if facing[edges[edge, 2]] == facing[edges[edge, 3]]:
                continue
            a, b = edges[edge, 0], edges[edge, 1]
            change = 1 if (xs[a] > xs[b]) == facing[edges[edge, 2]] else -1
            a, b = (a, b) if xs[a] < xs[b] else (b, a)
            slope = (ys[b] - ys[a]) / (xs[b] - xs[a])
            x = math.ceil(xs[a]) if 0 < xs[a] < width else 0 if xs[a] <= 0 else width
            while x < width and x < xs[b]:
                y = ys[a] + slope * (x - xs[a])
                if y <= height - 1:
                    counts[math.ceil(y) if y > 0 else 0, x] += change
                x += 1
        for row in range(1, height):
            above, own = counts[row - 1], counts[row]
            for column in range(width):
                own[column] += above[column]


@kernel
def _outline(
    points: np.ndarray,
    edges: np.ndarray,
    front: np.ndarray,
    layers: np.ndarray,
    counts: np.ndarray,
    ends: np.ndarray,
    pieces: np.ndarray,
) -> None:
    """The edges on the silhouette's border: their vertices, and columns like `sample_outline`'s rows."""
    for frame in range(len(points)):
        xs, ys, facing = points[frame, 0], points[frame, 1], front[frame]
        count = 0
        for edge in range(len(edges)):
            if facing[edges[edge, 2]] == facing[edges[edge, 3]] or edges[edge, 3] == len(facing) - 1:
                continue
            a, b = edges[edge, 0], edges[edge, 1]
            a, b = (a, b) if facing[edges[edge, 2]] else (b, a)
            dx, dy = xs[b] - xs[a], ys[b] - ys[a]
            length = math.sqrt(dx * dx + dy * dy) + 1e-6
            x, y, nx, ny = xs[a] + dx / 2, ys[a] + dy / 2, -dy / length, dx / length
            column, row = x + 0.8 * nx + 0.5, y + 0.8 * ny + 0.5
            if not (0 <= column < GRID and 0 <= row < GRID and layers[frame, int(row), int(column)]):
                ends[frame, count, 0], ends[frame, count, 1] = a, b
                piece = pieces[frame, count]
                piece[0], piece[1], piece[2], piece[3], piece[4] = x, y, nx, ny, length
                count += 1
        counts[frame] = count


@kernel
def _nearest(
    counts: np.ndarray,
    pieces: np.ndarray,
    samples: np.ndarray,
    gaps: np.ndarray,
    bits: np.ndarray,
    sample_of: np.ndarray,
    piece_of: np.ndarray,
    smallest: np.ndarray,
) -> None:
    """Each piece's nearest sample that faces its way (-1 for none); the reverse, and its squared gap.

    `bits` is the memory of `gaps` as integers. They rank alike, and their minimum is a vector operation.
    """
    for frame in range(len(samples)):
        xs, ys, nxs, nys = samples[frame, 0], samples[frame, 1], samples[frame, 2], samples[frame, 3]
        owners, least = piece_of[frame], smallest[frame]
        for piece in range(counts[frame]):
            own = pieces[frame, piece]
            x, y, nx, ny = own[0], own[1], own[2], own[3]
            for i in range(len(gaps)):
                dx, dy = xs[i] - x, ys[i] - y
                gaps[i] = dx * dx + dy * dy if nx * nxs[i] + ny * nys[i] > float32(FACING) else float32(_FAR)
            best = int32(2**31 - 1)
            for i in range(len(gaps)):
                gap, before, owner = gaps[i], least[i], owners[i]
                key = int32(bits[i] & ~_SAMPLE_BITS | i)
                best = key if key < best else best
                owners[i] = int32(piece) if gap < before else owner
                least[i] = gap if gap < before else before
            sample_of[frame, piece] = best & _SAMPLE_BITS if gaps[best & _SAMPLE_BITS] < _FAR / 2 else -1


@kernel
def _forget_occluders(
    samples: np.ndarray, layers: np.ndarray, gaps: np.ndarray, reach: np.ndarray, piece_of: np.ndarray
) -> None:
    """Unmatch the mask's samples that trace something in front of the animal, such as a saddle and a leg.

    They are the stretches that run inside the model and somewhere cut a slot deep into it. Their shallow
    ends would otherwise draw the model in, little by little.
    """
    count = gaps.shape[1]
    for frame in range(len(samples)):
        mask, metre = samples[frame], reach[frame, 2]
        first, slot = 0, False
        for i in range(count + 1):
            if i < count and mask[4, i] > 0 and gaps[frame, i] > SHALLOW * SHALLOW * metre * metre:
                column, row = mask[0, i] + 0.5, mask[1, i] + 0.5
                if 0 <= column < GRID and 0 <= row < GRID and layers[frame, int(row), int(column)]:
                    # In a slot, the mask starts again a short way out from this sample.
                    for j in range(0 if slot or gaps[frame, i] <= DEEP * DEEP * metre * metre else count):
                        dx, dy = mask[0, j] - mask[0, i], mask[1, j] - mask[1, i]
                        out, aside = dx * mask[2, i] + dy * mask[3, i], dx * mask[3, i] - dy * mask[2, i]
                        slot |= 0 < out < SLOT * metre and abs(aside) < mask[4, j]
                    continue
            for j in range(first, i if slot else first):
                piece_of[frame, j] = -1
            first, slot = i + 1, False


@kernel
def _pull(
    counts: np.ndarray,
    ends: np.ndarray,
    pieces: np.ndarray,
    samples: np.ndarray,
    sample_of: np.ndarray,
    piece_of: np.ndarray,
    reach: np.ndarray,
    picture: np.ndarray,
    pixels_per_cell: np.ndarray,
    pulls: np.ndarray,
) -> None:
    for frame in range(len(samples)):
        mask, count, box, cell = samples[frame], counts[frame], picture[frame], pixels_per_cell[frame]
        for pair in range(count + mask.shape[1]):
            from_model = pair < count
            piece = pair if from_model else piece_of[frame, pair - count]
            sample = sample_of[frame, pair] if from_model else pair - count
            if sample < 0 or piece_of[frame, sample] < 0:
                continue
            own = pieces[frame, piece]
            x, y, nx, ny, length = own[0], own[1], own[2], own[3], own[4]
            if from_model and not (box[0, 0] < x < box[0, 1] and box[1, 0] < y < box[1, 1]):
                continue
            dx, dy, spacing = mask[0, sample] - x, mask[1, sample] - y, mask[4, sample]
            across, along = dx * nx + dy * ny, dx * ny - dy * nx
            beyond = abs(along) - (length if length > spacing else spacing) / 2
            scale = reach[frame, 0 if across > 0 else 1]
            kept = scale * scale / (scale * scale + across * across + (beyond > 0) * beyond * beyond)
            weight = (length if from_model else spacing) * cell * kept * kept / 2
            share = 0.5 if from_model else 0.5 + along / length
            share = 0.0 if share < 0 else 1.0 if share > 1 else share
            for end in range(2):
                pull, part = pulls[frame, ends[frame, piece, end]], weight * (share if end else 1 - share)
                pull[0] += part * nx
                pull[1] += part * ny
                pull[2] += part * across * cell
                pull[3] += part
