"""The mapping between a problem's variables and a region's inputs. A catalog contributes its numeric attributes."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from designfold._numerics import Floats
from designfold.regions.conditions import Input
from designfold.space import Choice, Integer, Real, Rules, Variable, from_unit


def _build_inputs(name: str, variable: Variable) -> tuple[list[Input], Floats | None]:
    """Return the inputs of `variable` and, for a `Choice`, their values, shape (option_count, input_count)."""
    if not isinstance(variable, Choice):
        return [Input(name, "", variable.low, variable.high)], None
    catalog = variable.catalog
    if variable.numeric_options is not None:
        names = [name]
        units = [""]
        table = variable.numeric_options[:, None]
    elif catalog.features:
        names = [f"{name}.{feature}" for feature in catalog.features]
        units = [catalog.units.get(feature, "") for feature in catalog.features]
        table = catalog.feature_matrix
    else:
        return [Input(name, levels=tuple(catalog.names))], np.arange(len(catalog), dtype=float)[:, None]
    return list(map(Input, names, units, table.min(axis=0).tolist(), table.max(axis=0).tolist())), table


class Domain:
    """The conversions between four representations of designs, each an array with one row for each design.

    - *Encoded designs* have one column for each variable, as in `Design.codes`.
    - *Points* have one column for each of `inputs`.
    - *Unit points* are points with each numeric range scaled to [0, 1]. Level indices are unchanged.
    - *Embeddings* are unit points with one-hot levels, so that Euclidean distance is meaningful for all inputs.

    Parameters
    ----------
    variables : mapping of str to Variable
        The problem's variables.
    rules : Rules, optional
        The rules that sampled and encoded designs must satisfy.
    """

    def __init__(self, variables: Mapping[str, Variable], rules: Rules | None = None) -> None:
        self.variables = list(variables.values())
        self.rules = rules
        input_groups, self._lookup_tables = zip(*map(_build_inputs, variables, self.variables), strict=True)
        self.inputs: tuple[Input, ...] = tuple(spec for group in input_groups for spec in group)
        self.is_categorical = np.array([bool(spec.levels) for spec in self.inputs])
        self._group_offsets = np.cumsum(list(map(len, input_groups)))[:-1]
        # All the attributes of one catalog together weigh as much in a distance as one variable.
        self._distance_weights = [len(group) ** -0.5 for group in input_groups for _ in group]
        self._scales = [
            variable if isinstance(variable, Real) else Real(0, 1) if spec.levels else Real(spec.low, spec.high)
            for variable, group in zip(self.variables, input_groups, strict=True)
            for spec in group
        ]

    def sample_designs(self, count: int, rng: np.random.Generator) -> Floats:
        """Sample `count` encoded designs that satisfy the rules."""
        if self.rules:
            return self.rules.sample(count, rng)
        return from_unit(self.variables, rng.random((count, len(self.variables))))

    def decode_designs(self, encoded_designs: Floats) -> Floats:
        """Convert `encoded_designs` to points."""
        pairs = zip(self._lookup_tables, encoded_designs.T, strict=True)
        return np.hstack([column[:, None] if table is None else table[column.astype(int)] for table, column in pairs])

    def normalize_points(self, points: Floats) -> Floats:
        """Convert `points` to unit points."""
        return np.column_stack([scale.to_unit(column) for scale, column in zip(self._scales, points.T, strict=True)])

    def normalize_designs(self, encoded_designs: Floats) -> Floats:
        """Convert `encoded_designs` to unit points."""
        return self.normalize_points(self.decode_designs(encoded_designs))

    def denormalize_points(self, unit_points: Floats) -> Floats:
        """Convert `unit_points` to points, clipped to the numeric ranges."""
        pairs = zip(self._scales, unit_points.T, strict=True)
        columns = [scale.from_unit(np.clip(column, 0, 1)) for scale, column in pairs]
        return np.where(self.is_categorical, unit_points, np.column_stack(columns))

    def embed_points(self, unit_points: Floats) -> Floats:
        """Convert `unit_points` to embeddings."""
        return np.hstack(
            [
                (column[:, None] == np.arange(len(spec.levels))) / 2 if spec.levels else weight * column[:, None]
                for spec, weight, column in zip(self.inputs, self._distance_weights, unit_points.T, strict=True)
            ]
        )

    def find_nearest_designs(self, points: Floats) -> Floats:
        """Return the encoded designs nearest to `points`, except those that cannot be repaired to satisfy the rules."""
        columns = []
        blocks = np.hsplit(points, self._group_offsets)
        for variable, table, block in zip(self.variables, self._lookup_tables, blocks, strict=True):
            if table is None:
                columns.append(block[:, 0].round() if isinstance(variable, Integer) else block[:, 0])
            else:
                spans = np.where(np.ptp(table, axis=0) > 0, np.ptp(table, axis=0), 1)
                _, option_indices = KDTree(table / spans).query(block / spans)
                columns.append(np.asarray(option_indices, dtype=float))
        if not self.rules:
            return np.column_stack(columns)
        repaired = self.rules.repair(np.column_stack(columns))
        return repaired[self.rules.holds(repaired)]
