"""The minimum cut. This is the only module that uses PyMaxflow, which is GPL and loads on first use."""

import numpy as np


def minimum_cut(
    gains: np.ndarray, tails: np.ndarray, heads: np.ndarray, capacities: np.ndarray
) -> np.ndarray:
    """A mask of the smallest set of nodes that maximises its gains less the capacities of edges leaving it.

    Edges are undirected. All values must be finite and no capacity negative, or the solver may hang.
    Boykov and Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms", 2004.
    """
    import maxflow

    graph = maxflow.GraphFloat(len(gains), len(tails))
    nodes = graph.add_nodes(len(gains))
    if len(tails):  # PyMaxflow refuses empty arrays
        graph.add_edges(tails, heads, capacities, capacities)
    graph.add_grid_tedges(nodes, np.zeros(len(gains)), gains)
    graph.maxflow()
    return graph.get_grid_segments(nodes)
