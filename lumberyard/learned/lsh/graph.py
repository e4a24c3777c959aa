"""The k-NN graph, and its balanced partition by METIS."""

from typing import Any

import numpy as np

from lumberyard._util.arrays import Ints, Singles
from lumberyard._util.extras import import_extra
from lumberyard.numerics.knn import Neighbors, Points, References

_SMALL_PART = 32  # below this many points, cutting all parts at once leaves some empty


def neighbour_graph(points: Singles, neighbours: int) -> Any:
    """Return a sparse matrix whose row i has a 1 for point i and for each of its nearest neighbours."""
    from scipy.sparse import csr_array  # slow to import, and queries do without it

    count = len(points)
    prepared = Points.of(points)
    others = Neighbors(prepared, min(neighbours, count - 1), exclusion=0).add(References.of(prepared)).rows
    nearest = np.column_stack([np.arange(count), others])
    row_starts = np.arange(count + 1) * nearest.shape[1]
    return csr_array((np.ones(nearest.size, np.float32), nearest.ravel(), row_starts), (count, count))


def balanced_parts(graph: Any, parts: int, cuts: int, seed: int) -> Ints:
    """Return each point's part, such that the parts' sizes are within about 3% and few edges join two parts."""
    metis = import_extra("pymetis", "learned")
    count = graph.shape[0]
    if parts == 1 or count <= parts:
        return np.arange(count) % parts
    edges = (graph + graph.T).tocsr()  # mutual neighbours weigh double
    edges.setdiag(0)
    edges.eliminate_zeros()
    if edges.nnz == 0:
        return np.arange(count) % parts
    cut = metis.part_graph(
        parts,
        metis.CSRAdjacency(edges.indptr.astype(np.int64), edges.indices.astype(np.int64)),
        eweights=edges.data.astype(np.int64),
        recursive=count < _SMALL_PART * parts,
        # Attempts at many parts take longer, and differ less.
        options=metis.Options(seed=seed, ncuts=max(cuts * 16 // max(parts, 16), 1)),
    )
    return np.asarray(cut.vertex_part, np.int64)
