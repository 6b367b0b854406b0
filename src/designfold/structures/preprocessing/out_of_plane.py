"""The out-of-plane restraints of a planar structure, which its geometry does not define."""

import numpy as np

from designfold._numerics import Bools
from designfold.files import InputError
from designfold.structures import schema
from designfold.structures.ids import NameIndex
from designfold.structures.model import EndCondition, EndPairs, Geometry, Loading, Segments
from designfold.structures.preprocessing.chain_topology import ChainTopology
from designfold.structures.preprocessing.chains import Chains, match_ends


def read_lateral_restraints(model: schema.ModelDefinition, geometry: Geometry) -> Bools | None:
    """Return the nodes restrained by `lateral_restraints` or by supports, or None if the model lacks that key."""
    if model.lateral_restraints is None:
        return None
    if len(geometry.axes) == 3:
        raise InputError("lateral_restraints: the key is for a planar structure, but the nodes have z. Use supports.")
    names = None if model.lateral_restraints == "all" else model.lateral_restraints
    return NameIndex("node", geometry.nodes).build_mask(names, "lateral_restraints") | geometry.fixed.any(axis=1)


def find_loaded_nodes(loading: Loading) -> Bools:
    """Return (node_count,): which nodes have a force in any load case."""
    return np.asarray(loading.forces.any(axis=(1, 2)))


def find_frame_restraints(topology: ChainTopology, loading: Loading, is_propped: Bools) -> Bools:
    """Return the nodes of a planar frame that a support, a floor or a roof restrains out of its plane.

    A floor is where a loaded beam meets a column, or where a joint takes a load. A kink, a step and a bracket are
    not restraints. `is_propped` (member_count, 2) marks where the chains are restrained in the plane.
    """
    chains = topology.chains
    geometry = chains.geometry
    is_loaded_node = find_loaded_nodes(loading)[chains.nodes]
    is_loaded_member = loading.member_loads.is_loaded[chains.members, None]
    is_loaded_end = is_loaded_node | is_loaded_member
    is_loaded_chain = chains.count_per_chain(is_loaded_member | is_loaded_node & ~chains.is_terminal) > 0
    is_loaded = is_loaded_chain[chains.index, None] | is_loaded_node
    is_beam = (~topology.is_column & ~topology.is_bracket)[:, None]
    meets_column = topology.find_crossings(topology.is_column[:, None])
    meets_member = topology.find_crossings(np.ones((1, 1), dtype=bool))
    degrees = np.bincount(geometry.ends.ravel(), minlength=len(geometry.nodes))[chains.nodes]

    is_floor = is_beam & meets_column & is_loaded
    is_loaded_joint = is_beam & meets_member & is_loaded_end & (degrees > 2)
    is_restrained = np.asarray(geometry.fixed.any(axis=1))
    # A support that acts only along a cantilever does not restrain its tip.
    is_restrained[chains.nodes[topology.is_isolated & ~is_propped]] = False
    is_restrained[chains.nodes[(is_floor | is_loaded_joint) & is_propped & topology.is_span_end]] = True
    return is_restrained


def trace_lateral_chains(geometry: Geometry, pairs: EndPairs, is_restrained: Bools) -> Chains:
    """Return chains that continue through every node that `is_restrained` does not mark, including corners."""
    is_joinable = np.ones(geometry.ends.shape, dtype=bool)
    return Chains.from_partners(geometry, match_ends(geometry, pairs, is_joinable, ~is_restrained))


def split_lateral_chains(chains: Chains, is_restrained: Bools) -> Segments:
    """Return the segments between restraints. A member that ends on another chain is restrained by it."""
    degrees = np.bincount(chains.geometry.ends.ravel(), minlength=len(is_restrained))
    is_end_restrained = is_restrained[chains.nodes] | (chains.is_terminal & (degrees[chains.nodes] > 1))
    return chains.split_into_segments(is_end_restrained, EndCondition.CANTILEVER)
