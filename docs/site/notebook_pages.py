"""An MkDocs hook that runs each notebook, and makes a page of its cells and their outputs.

A notebook runs in an empty folder, on this interpreter. An error fails the build, and so does an
output that is stored in the file.
"""

import functools
import os
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def on_files(files, config):
    pages = []
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        cells = executed(path.name, path.read_text("utf-8")).cells
        title, *rest = map(cell_as_markdown, cells)
        text = "\n\n".join([title, f"[Download this notebook]({path.name}).", *rest])
        pages.append(f"notebooks/{path.stem}.md")
        files.append(File.generated(config, pages[-1], content=text))
        files.append(File.generated(config, f"notebooks/{path.name}", abs_src_path=str(path)))
    tutorials = next(entry["Tutorials"] for entry in config.nav if "Tutorials" in entry)
    tutorials.append({"Notebooks": pages})


@functools.cache  # `mkdocs serve` runs a notebook again only when it changes
def executed(name, source):
    notebook = nbformat.reads(source, as_version=4)
    if any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells):
        raise PluginError(f"{name} has stored outputs: clear them and save it again")
    with tempfile.TemporaryDirectory() as folder:
        # With no folders of kernels to search, "python3" is this interpreter's own.
        kernels = KernelSpecManager(kernel_dirs=[])
        local = {"transport": "ipc", "ip": f"{folder}/kernel"}
        address = local if os.name == "posix" else {"ip": "127.0.0.1"}
        manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=kernels, **address)
        client = NotebookClient(notebook, manager, timeout=600, startup_timeout=300)
        try:
            return client.execute(cwd=folder, cleanup_kc=True)
        except CellExecutionError as error:
            raise PluginError(f"{name} failed. {error}") from None


def cell_as_markdown(cell):
    if cell.cell_type != "code":
        return cell.source
    return "\n\n".join([f"```python\n{cell.source}\n```", *map(output_as_markdown, cell.outputs)])


def output_as_markdown(output):
    forms = output.get("data") or {"text/plain": output.text}
    if "image/png" in forms:
        return f'<img alt="The figure" src="data:image/png;base64,{forms["image/png"].strip()}">'
    if "text/html" in forms:  # the theme styles only tables that have no attributes
        html = forms["text/html"].replace('<table border="1" class="dataframe">', "<table>")
        return f'<div class="output">{html}</div>'
    return f"```text\n{forms['text/plain'].rstrip()}\n```"
