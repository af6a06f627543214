"""Tables that tests make."""

import pandas as pd


def table(**columns):
    """CSV text with these columns, a harmless one, and two classes unless `label` is given."""
    count = len(next(iter(columns.values())))
    columns = {
        "z": [0.5 + i % 3 for i in range(count)],
        "label": ["a", "b"] * (count // 2),
    } | columns
    return pd.DataFrame(columns, dtype=object).to_csv(index=False)
