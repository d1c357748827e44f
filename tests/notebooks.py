import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import prevspark
from prevspark.engine.session import QUICK_START

FOLDER = Path(__file__).parents[1] / "notebooks"


def report_of(name, tmp_path, monkeypatch):
    """Runs the notebook, sees that it shows each plot once, and gives the page that it wrote."""
    path = FOLDER / f"{name}.ipynb"
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK_START)
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "clear the outputs before committing"
    used = set(re.findall(r"\bprevspark\.(\w+)", "\n".join(cell.source for cell in cells)))
    assert used <= {*prevspark.__all__, "simulate"}

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    for cell in cells:
        pictures = sum("image/png" in output.get("data", {}) for output in cell.outputs)
        assert pictures == cell.source.count("plots."), cell.source
    return (tmp_path / "out" / name / "report.html").read_text("utf-8")
