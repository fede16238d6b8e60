"""The score by each column of a manifest."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import hypergeom

from imgcls.checks.scored import Result, Scored, share

MOST_GROUPS = 15  # that are listed of a column
LEAST_IN_A_GROUP = 5  # on average; a column with fewer holds names or captions
FALSE_ALARMS = 0.025  # the chance of any, among all groups


def by_group(data: Scored) -> list[Result]:
    """The mean mark for each value of each extra column of a manifest, such as the camera or the site.

    A numeric column with many values is also grouped by quartile. A grouping is left out if its groups average under
    five examples, as file names and captions do.

    Args:
      data: the result of `scored`.

    Returns:
      A dict for each `column`, worst first, with its number of `distinct` values and its 15 worst `groups`. Each is an
      estimate, with the name of the `group`, the mean mark of the `others`, and whether it `is_worse` than them by
      Fisher's exact test with Bonferroni's correction.

    Example:
      >>> data = checks.scored(imgcls.load("runs/digits"), imgcls.examples("runs/digits"))
      >>> checks.by_group(data)  # the digits have no manifest
      []
    """
    total, right = len(data.marks), data.marks.sum()
    columns = [
        (name, values, numbers)
        for column, cells in data.split.columns.items()
        if column not in data.names  # which would only repeat a label
        for name, values, numbers in _groupings(column, cells)
        if 2 <= len(values) <= max(total / LEAST_IN_A_GROUP, 2)
    ]
    tests, found = sum(len(values) for _, values, _ in columns), []
    for name, values, numbers in columns:
        counts, sums = np.bincount(numbers), np.bincount(numbers, data.marks)
        worse = hypergeom.cdf(sums.round(), total, round(right), counts) < FALSE_ALARMS / tests
        groups = [
            {
                "group": values[number],
                **share(float(sums[number] / counts[number]), int(counts[number])),
                "others": float(max(right - sums[number], 0) / (total - counts[number])),
                "is_worse": bool(worse[number]),
            }
            for number in np.lexsort((-counts, sums / counts, ~worse))[:MOST_GROUPS]
        ]
        found.append({"column": name, "distinct": len(values), "groups": groups})
    return sorted(found, key=lambda column: (not column["groups"][0]["is_worse"], column["groups"][0]["value"]))


def _groupings(column: str, cells: np.ndarray) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """By value; and a column of many numbers also by quarter, since they may be amounts or may be names."""
    values, numbers = np.unique(cells, return_inverse=True)
    yield column, [value or "(blank)" for value in values.tolist()], numbers
    try:
        amounts = np.where(cells == "", "nan", cells).astype(float)
    except ValueError:
        return
    if len(values) > MOST_GROUPS and (known := np.isfinite(amounts)).any():
        quarter = np.searchsorted(np.quantile(amounts[known], [0.25, 0.5, 0.75]), amounts)
        quarters, numbers = np.unique(np.where(known, quarter, 4), return_inverse=True)
        spans = [amounts[numbers == number] for number in range(len(quarters))]
        names = [f"{each.min():g} to {each.max():g}" if np.isfinite(each[0]) else "(blank)" for each in spans]
        yield f"{column}, by quarter", names, numbers
