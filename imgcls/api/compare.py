"""The verb `compare`: a row for each variant, with its difference from the baseline."""

import os
from collections.abc import Sequence

from imgcls.comparison import plots
from imgcls.comparison.columns import parse_columns
from imgcls.comparison.ranking import rank
from imgcls.comparison.rows import gather
from imgcls.comparison.table import Comparison
from imgcls.runtime.errors import UserError
from imgcls.runtime.files import PathLike
from imgcls.runtime.outputs import output_file

PICTURES = (".png", ".pdf", ".svg")


def compare(
    *folders: PathLike | Sequence[PathLike],
    metric: str | None = None,
    baseline: str | None = None,
    curves: PathLike | None = None,
    scores: PathLike | None = None,
    against: str | None = None,
    columns: str | Sequence[str] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Tabulate finished runs, with each row's difference from a baseline and its 95% confidence interval.

    Runs that differ only in their seed or fold form one row. Rows are compared on validation, or on test if some have
    no validation split. The interval is `difference ± sqrt(sum((t * standard_error) ** 2))`, with Student's `t`. The
    sum is over the sources of noise: the folds; or the seeds and, for `top1` and `exact_match`, the examples.

    Args:
      *folders: sweeps, runs, folders of them, or lists of those.
      metric: such as "top1" or "loss". By default it is the one that the runs chose their weights by.
      baseline: the name of the row that the others are measured from. By default it is the first complete row.
      curves: a `.png`, `.pdf` or `.svg` file for the learning curves.
      scores: such a file for the scores, plotted against a config key.
      against: that key. By default it is the numeric key that takes the most values.
      columns: those that the tables show, as a list or with commas between them: any of `name`, `validation`, `test`,
        `difference`, `verdict`, `runs`, `parameters`, `flops` and `seconds`, and config keys.
      overwrite: whether to replace a picture that imgcls did not write, or that has been changed.

    Returns:
      A list with a flat dict for each row, as `pandas.DataFrame` takes it. A row has its `name`, the config keys that
      differ, the mean scores `validation` and `test`, the `difference` from `low` to `high`, and a `verdict`.
      The list also has `.notes`, `.text()`, `.markdown()`, `.csv()` and `.latex()`.

    Example:
      >>> _ = imgcls.sweep("digits_linear", "runs/rates", grid=["optim.learning_rate=0.1,0"], seeds=2)
      >>> [row["verdict"] for row in imgcls.compare("runs/rates")]
      ['baseline', 'worse']
    """
    rows = gather([path for given in folders for path in ([given] if isinstance(given, str | os.PathLike) else given)])
    sources = {run.config.data.source for row in rows for run in row.runs}
    curves_file, scores_file = (output_file(path, PICTURES, sources, overwrite) for path in (curves, scores))
    if curves_file and curves_file == scores_file:
        raise UserError("The curves and the scores need two files.")
    comparison = rank(rows, metric, baseline, parse_columns(columns))
    if scores_file:
        plots.save_scores(scores_file, rows, comparison, against)
    if curves_file:
        plots.save_curves(curves_file, [row for row in rows if row.runs], comparison.metric)
    return comparison
