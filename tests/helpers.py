import pandas as pd


def absolute(sheet):
    """A simulated leaf sheet as a DataFrame that can be saved anywhere."""
    table = pd.read_csv(sheet)
    for view in ("front", "back"):
        table[view] = [str(sheet.parent / name) for name in table[view]]
    return table
