"""The project as a whole: its imports, its packages, its manual and its notebooks."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec, resolve_name

import nbclient
import nbformat
import numba
import pytest
from support import ROOT, python

FLOORS = [
    "lang.errors", "lang.forking", "lang.form", "lang.arguments", "lang.syntax", "lang.passes",
    "lang.plain", "lang.meaning", "lang", "checks", "backends", "geometry", "kernels", "runtime",
    "elementwise", "kernel_api", "schedule", "ops", "xarray", "ndimage", "volumes", "dask", "torch",
]  # fmt: skip
KEPT_APART = {"geometry": "backends", "kernels": "backends", "backends": "checks"}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "numba_pool").rglob("*.py")
}


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def own_imports(module):
    for name in imports_of(MODULES[module]):
        name = name if name in MODULES else name.rpartition(".")[0]
        if name in MODULES and not f"{module}.".startswith(f"{name}."):
            yield name


def floor_of(module):
    return next((it for it in FLOORS if f"{module}.".startswith(f"numba_pool.{it}.")), None)


def test_each_floor_imports_only_from_those_below():
    assert {name for name in MODULES if not floor_of(name)} == {"numba_pool", "numba_pool.__main__"}
    for module in filter(floor_of, MODULES):
        own = floor_of(module)
        for used in map(floor_of, own_imports(module)):
            assert FLOORS.index(used) <= FLOORS.index(own) and used != KEPT_APART.get(own), module


def test_the_runtime_knows_no_operator():
    used = {name for it in MODULES if floor_of(it) == "runtime" for name in own_imports(it)}
    kernels = {name.rpartition(".")[2] for name in used if floor_of(name) == "kernels"}
    assert kernels == {"copying", "exact", "reduction"}


def test_no_imports_form_a_circle():
    graphlib.TopologicalSorter({module: set(own_imports(module)) for module in MODULES}).prepare()


PUBLIC = ["", ".kernel_api", ".elementwise", ".ndimage", ".lang"] + [".torch"] * bool(
    find_spec("torch")
)


@pytest.mark.parametrize("part", PUBLIC)
def test_each_public_name_has_a_docstring_and_is_in_the_manual(part):
    manual = " ".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    module = import_module(f"numba_pool{part}")
    for name in module.__all__:
        thing = getattr(module, name)
        if not isinstance(thing, numba.types.Type):
            assert thing.__doc__ and re.search(rf"\b{name}\b", manual), name


def test_the_manuals_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert anchor in slugs, (page.name, file, anchor)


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


@pytest.mark.only_on("cpu")
def test_the_filters_example_agrees_with_scipy(tmp_path):
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    assert "results agree" in python(code, ROOT / "examples/clean_page.py", cwd=tmp_path)
    assert (tmp_path / "output/clean_page.png").exists()


def runnable(paths):
    """Each environment of setup.cfg takes those whose packages it has."""
    optional = r"(?:import|from) (torch|dask|dpctl|xarray)\b"
    return [
        p for p in sorted(paths) if all(map(find_spec, re.findall(optional, p.read_text("utf-8"))))
    ]


PAGES = [
    path
    for path in runnable([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if "```python" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_examples_of_the_manual(page, tmp_path):
    script = tmp_path / "page.py"  # kernels need their source in a file
    script.write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), "utf-8"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "path", runnable(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem
)
def test_notebooks_run_and_draw(path, tmp_path):
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
