"""Members of a model dictionary, in three dimensions with z up. A planar model lies in the plane y = 0."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .sections import Section, read_section

UNITS = {"length": "m", "force": "kN", "mass": "kg"}
_COLUMN_SINE = np.sin(np.radians(60))
_CONTINUITY_COSINE = np.cos(np.radians(30))
_LOAD_HEIGHTS = {"top": 0.5, "centre": 0.0, "bottom": -0.5}


@dataclass(frozen=True, eq=False)
class Member:
    """One member. The rows of `axes` are its local x, y and z, and `properties` has its own and its group's keys."""

    id: str
    joints: tuple[str, str]
    points: np.ndarray
    axes: np.ndarray
    is_pinned: tuple[bool, bool]
    section: Section
    E: float
    G: float
    density: float
    properties: dict

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.points[1] - self.points[0]))

    @property
    def is_column(self) -> bool:
        return abs(self.axes[0, 2]) > _COLUMN_SINE

    @property
    def load_offset(self) -> np.ndarray:
        """The vector from the centroid to the point at which applied loads act."""
        height = 0.0 if self.is_column else _LOAD_HEIGHTS[self.properties.get("load_height", "top")]
        return height * self.section.depth * self.axes[2]


# A member, and 0 for its start or 1 for its end.
MemberEnd = tuple[Member, int]


def is_planar(model: dict) -> bool:
    return all("z" not in node for node in model["nodes"])


def read_vector(record: dict, prefix: str, planar: bool) -> np.ndarray:
    """Return the components `prefix` + x, y and z of `record`. A planar model's y becomes z."""
    x, y, z = (record.get(prefix + axis, 0.0) for axis in "xyz")
    return np.array([x, 0.0, y] if planar else [x, y, z], dtype=float)


def read_members(model: dict, design: dict[str, str]) -> list[Member]:
    """Return the members of `model`, with the section that `design` names for each group."""
    if model["units"] != UNITS:
        raise ValueError(f"units must be {UNITS}, got {model['units']}")
    planar = is_planar(model)
    coordinates = {node["id"]: read_vector(node, "", planar) for node in model["nodes"]}
    groups = {group["name"]: group for group in model["groups"]}
    members = []
    for record in model["members"]:
        group = groups[record["group"]]
        material = model["materials"][group["material"]]
        points = np.array([coordinates[record["start"]], coordinates[record["end"]]])
        releases = ("start", "end") if model["structure"] == "truss" else record.get("releases", ())
        member = Member(
            id=record["id"],
            joints=(record["start"], record["end"]),
            points=points,
            axes=_compute_axes(points, record.get("roll", 0.0)),
            is_pinned=("start" in releases, "end" in releases),
            section=read_section(model["catalogs"][group["catalog"]], design[group["name"]]),
            E=material["E"],
            G=material.get("G", material["E"] / 2.6),
            density=material["density"],
            properties=group | record,
        )
        members.append(member)
    return members


def group_ends_by_joint(members: list[Member]) -> dict[str, list[MemberEnd]]:
    ends = defaultdict(list)
    for member in members:
        for side, joint in enumerate(member.joints):
            ends[joint].append((member, side))
    return ends


def find_aligned_pairs(ends: list[MemberEnd]) -> list[tuple[MemberEnd, MemberEnd]]:
    """Return the disjoint pairs of `ends` at one joint whose kink is less than 30°, smallest kink first."""

    def compute_cosine(pair: tuple[MemberEnd, MemberEnd]) -> float:
        first, second = (member.axes[0] * (1 - 2 * side) for member, side in pair)
        return -first @ second

    pairs = []
    for pair in sorted(combinations(ends, 2), key=compute_cosine, reverse=True):
        if compute_cosine(pair) > _CONTINUITY_COSINE and not any(set(pair) & set(other) for other in pairs):
            pairs.append(pair)
    return pairs


def _compute_axes(points: np.ndarray, roll_degrees: float) -> np.ndarray:
    x = (points[1] - points[0]) / np.linalg.norm(points[1] - points[0])
    reference = np.eye(3)[0 if np.hypot(x[0], x[1]) < 1e-3 else 2]
    z = reference - (reference @ x) * x
    z /= np.linalg.norm(z)
    y = np.cross(z, x)
    cosine = np.cos(np.radians(roll_degrees))
    sine = np.sin(np.radians(roll_degrees))
    return np.array([x, cosine * y + sine * z, cosine * z - sine * y])
