"""Geometry on triangle meshes."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """As long as twice the face's area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(dot(vectors, vectors)).clip(1e-30)[..., None]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """At the vertices of one mesh, or of several (... x vertices x 3), with each face counted by its area."""
    count = vertices.shape[-2]
    touching = sparse.csc_array(
        (np.ones(faces.size, np.float32), faces.ravel(), np.arange(0, faces.size + 1, 3)), (count, len(faces))
    )
    sides = face_normals(np.ascontiguousarray(np.moveaxis(vertices, -2, 0)), faces)
    sums = (touching @ sides.reshape(len(faces), -1)).reshape(count, *sides.shape[1:])
    return np.moveaxis(unit(sums), 0, -2)


def edges(faces: np.ndarray) -> np.ndarray:
    """Each edge once."""
    from trimesh.geometry import faces_to_edges

    return np.unique(np.sort(faces_to_edges(faces)), axis=0)


def neighbour_mean(faces: np.ndarray) -> sparse.csr_array:
    """The matrix that replaces each vertex's value by the mean of its neighbours'."""
    pairs = edges(faces)
    rows, columns = np.concatenate([pairs, pairs[:, ::-1]]).T
    return sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)))


def twins(vertices: np.ndarray) -> np.ndarray:
    """For each vertex, the one nearest to its reflection in the midplane."""
    centred = vertices - (vertices.min(0) + vertices.max(0)) / 2
    return KDTree(centred).query(centred * [1, -1, 1])[1]


def interpolate(values: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("pk,pk...->p...", weights, values[corners])


def sample(vertices: np.ndarray, faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Faces and barycentric weights of points spread evenly by area; the same on every call."""
    areas = np.linalg.norm(face_normals(vertices, faces), axis=1).cumsum()
    chosen = np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])
    # Steps of the golden ratio leave every first part of the list evenly spread too.
    order = np.argsort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1))
    return chosen[order], np.random.default_rng(0).dirichlet(np.ones(3), count)


def closest_in_triangles(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Barycentric weights (..., 3) of the nearest point in each triangle (..., 3, 3)."""
    following = np.roll(triangles, -1, axis=-2)
    sides, rays = following - triangles, points[..., None, :] - triangles
    normal = np.cross(sides[..., 0, :], sides[..., 1, :])
    inside = np.roll(dot(np.cross(sides, rays), normal[..., None, :]), -1, axis=-1)
    along = (dot(rays, sides) / dot(sides, sides).clip(1e-30)).clip(0, 1)
    gaps = rays - along[..., None] * sides
    nearest = np.eye(3)[dot(gaps, gaps).argmin(-1)]
    on_edge = nearest * (1 - along) + np.roll(nearest * along, 1, axis=-1)
    total = inside.sum(-1, keepdims=True)
    return np.where((inside > 0).all(-1, keepdims=True), inside / total.clip(1e-300), on_edge)


def closest(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Faces and barycentric weights of the nearest points on a mesh, among 12 nearby faces each."""
    chosen, weights = sample(vertices, faces, 30_000)
    probes = np.concatenate([interpolate(vertices, faces[chosen], weights), vertices[faces].mean(1)])
    nearby = np.concatenate([chosen, np.arange(len(faces))])[
        KDTree(probes, balanced_tree=False).query(points, 12)[1]
    ]
    triangles = vertices[faces[nearby]].astype(float)
    weights = closest_in_triangles(points[:, None], triangles)
    gaps = np.einsum("pnk,pnki->pni", weights, triangles) - points[:, None]
    best = (np.arange(len(points)), dot(gaps, gaps).argmin(1))
    return nearby[best], weights[best]


def mean_distance(
    source: tuple[np.ndarray, np.ndarray], target: tuple[np.ndarray, np.ndarray], samples: int = 2000
) -> float:
    """From one (vertices, faces) to another, averaged over its area. Either may be a point cloud."""
    if len(source[1]):
        chosen, weights = sample(*source, samples)
        points = interpolate(source[0], source[1][chosen], weights)
    else:
        points = source[0][:: 1 + len(source[0]) // samples]
    if not len(target[1]):
        return float(KDTree(target[0]).query(points)[0].mean())
    chosen, weights = closest(*target, points)
    return float(np.linalg.norm(interpolate(target[0], target[1][chosen], weights) - points, axis=1).mean())


def nearest_rotations(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right
