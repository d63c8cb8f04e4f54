"""The project as a whole: its imports, its packages, its manual and its notebooks."""

import ast
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec, resolve_name

import nbclient
import nbformat
import pytest
from support import ROOT, python

MAY_IMPORT = {
    "lang": set(),
    "backends": {"lang"},
}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_run_one_way(layer):
    paths = list((ROOT / "numba_pool" / layer).rglob("*.py"))
    assert paths
    for path in paths:
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("numba_pool.")}
        assert used <= MAY_IMPORT[layer] | {layer}, path


def test_the_report_names_each_device_or_how_to_get_it(device):
    report = subprocess.check_output([sys.executable, "-m", "numba_pool"], text=True)
    assert f"{device.backend}:0  {device.name}" in report and "numba 0." in report
    assert all("install" in line for line in report.splitlines() if "missing" in line)


@pytest.mark.only_on("sycl")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_main_job(source, tmp_path):
    def call(*command):
        subprocess.run(command, cwd=copy, check=True, capture_output=True)

    copy, site, pip = tmp_path / "copy", tmp_path / "site", (sys.executable, "-m", "pip")
    shutil.copytree(
        ROOT / "numba_pool", copy / "numba_pool", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "setup.cfg", "README.md"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", ".")
        (package,) = copy.glob("*.whl")
    else:
        call("git", "init")
        call("git", "add", ".")
        call("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test")
        package = f"git+{copy.as_uri()}"
    call(*pip, "install", "--no-deps", "--target", site, package)
    code = """
        import runpy, sys, numba_pool
        print(numba_pool.__file__)
        runpy.run_path(sys.argv.pop(1), run_name="__main__")
    """
    printed = python(code, ROOT / "examples/mri_pooling.py", "sycl", cwd=tmp_path, PYTHONPATH=site)
    assert (
        printed.startswith(str(site)) and "<sycl device" in printed and "results agree" in printed
    )
    assert (site / "numba_pool/py.typed").exists() and (
        tmp_path / "output/mri_pooling.png"
    ).exists()


def runnable(paths):
    """Each environment of setup.cfg takes those whose packages it has."""
    optional = r"(?:import|from) (torch|dask|dpctl)\b"
    return [p for p in sorted(paths) if all(map(find_spec, re.findall(optional, p.read_text())))]


PAGES = [
    path
    for path in runnable([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if "```python" in path.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_examples_of_the_manual(page, tmp_path):
    script = tmp_path / "page.py"  # kernels need their source in a file
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "path", runnable(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks_run_and_draw(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
