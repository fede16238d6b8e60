"""Group near-copies: images that are much nearer to each other than to the other images around them.

No fixed distance would do, since two handwritten ones are more alike than two frames of a video.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from imgcls.data.neighbours import in_chunks, nearest_in_leaves
from imgcls.data.signatures import SHAPE_LENGTH, colours, shapes
from imgcls.runtime.parallel import threaded_map

View = Callable[[np.ndarray], np.ndarray]

REFERENCE = 40  # an image's distances are measured as ratios to that of this neighbour
LINKS = 10  # the neighbours that an image may be linked to
SURE, STRICT, LOOSE = 0.4, 0.45, 0.65  # ratios
FEW, MANY = 0.1, 0.4  # shares of a class with a sure link, between which its limit goes from STRICT to LOOSE
LARGEST = 64  # group that links which are not sure may make, so that look-alikes form no long chains
LEAST_CORRELATION = 0.6  # of two shapes, without which the same colours mean nothing
# The frames of a long film outnumber REFERENCE. They lie within these shares of their class's usual distance.
STILL: dict[View, float] = {shapes: 0.25, colours: 0.1}
PAIRS = 99  # that give this usual distance


def group(signatures: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A group number for each image. Classes only say what is usual: images of any two may be linked."""
    if len(signatures) < 2:
        return np.zeros(len(signatures), int)
    still = {view: share**2 * _usual_distances(view, signatures, classes) for view, share in STILL.items()}
    first, second, ratios = np.hstack([_links(view, signatures, classes, still) for view in STILL])
    first, second, sure = first.astype(int), second.astype(int), ratios < SURE
    graph = coo_array((np.ones(sure.sum()), (first[sure], second[sure])), shape=(len(signatures),) * 2)
    groups = connected_components(graph, directed=False)[1]
    order = np.flatnonzero(~sure)[np.argsort(ratios[~sure], kind="stable")]
    return _merged(groups, groups[first[order]], groups[second[order]])


def _links(view: View, signatures: np.ndarray, classes: np.ndarray, still: dict[View, np.ndarray]) -> np.ndarray:
    """`[3, links]`: two images that are neighbours in this view, and their ratio."""
    first, second, ratios = _candidates(view, signatures, classes, still[view])
    apart = {each: _distances(each, signatures, first, second) for each in still}
    ratios[np.all([apart[each] < np.minimum(still[each][first], still[each][second]) for each in still], axis=0)] = 0
    ratios[apart[shapes] > 2 * (1 - LEAST_CORRELATION) * SHAPE_LENGTH**2] = np.inf

    # Where most images surely have copies, as in bursts and videos, a doubtful link is probably true too.
    sizes = np.bincount(classes)
    shares = np.bincount(classes[np.unique(first[ratios < SURE])], minlength=len(sizes)) / sizes.clip(min=1)
    limits = np.interp(shares, [FEW, MANY], [STRICT, LOOSE])[classes]
    kept = ratios < np.minimum(limits[first], limits[second])
    return np.array([first[kept], second[kept], ratios[kept]])


def _candidates(view: View, signatures: np.ndarray, classes: np.ndarray, still: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pairs that are near by their ratio or by `still`, each once: the two images, and the ratio."""
    vectors = _vectors(view, signatures)
    # The reference stays within a small class, which would otherwise stand out as one group.
    ranks = np.minimum(np.bincount(classes)[classes] // 2, REFERENCE - 1)
    references, found = np.full(len(vectors), np.inf), []
    for members, neighbours, distances in nearest_in_leaves(vectors, REFERENCE):
        own = distances[np.arange(len(members)), ranks[members].clip(max=distances.shape[1] - 1)]
        references[members] = np.minimum(references[members], own)
        bounds = np.maximum(LOOSE**2 * references[members], still[members])
        rows, columns = np.nonzero(distances[:, :LINKS] < bounds[:, None])
        found.append(np.array([members[rows], neighbours[rows, columns], distances[rows, columns]], np.int32))
    links = np.hstack(found)
    first, second, distances = links[:, np.unique(links[0] * np.int64(len(vectors)) + links[1], return_index=True)[1]]
    ratios = np.sqrt((distances + 1) / (np.minimum(references[first], references[second]) + 1))
    kept = (ratios < LOOSE) | (distances < np.minimum(still[first], still[second]))
    return first[kept], second[kept], ratios[kept]


def _distances(view: View, signatures: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Squared."""
    used, places = np.unique([first, second], return_inverse=True)
    vectors, pairs = _vectors(view, signatures[used]), in_chunks(places.reshape(2, -1).T)
    return np.concatenate([np.square(np.subtract(*vectors[each.T]), dtype=np.int32).sum(axis=1) for each in pairs])


def _usual_distances(view: View, signatures: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each image, the median squared distance between random pairs of its class."""
    _, own, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    draws = np.random.RandomState(0).randint(sizes, size=(2, PAIRS, len(sizes))) + sizes.cumsum() - sizes
    first, second = np.argsort(own, kind="stable")[draws].reshape(2, -1)
    return np.median(_distances(view, signatures, first, second).reshape(PAIRS, -1), axis=0)[own]


def _vectors(view: View, signatures: np.ndarray) -> np.ndarray:
    return np.concatenate(list(threaded_map(lambda chunk: view(chunk).astype(np.int16), in_chunks(signatures), 4)))


def _merged(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join pairs of groups in turn, unless the result would be larger than LARGEST."""
    sizes = np.bincount(groups).tolist()
    parents, apart = list(range(len(sizes))), first != second

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for one, other in zip(map(root, first[apart].tolist()), map(root, second[apart].tolist()), strict=True):
        if one != other and sizes[one] + sizes[other] <= LARGEST:
            parents[one] = other
            sizes[other] += sizes[one]
    return np.array(list(map(root, range(len(sizes)))))[groups]
