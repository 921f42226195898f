import ast
import re
import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from hil.extras import missing_extra

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
REQUIREMENTS = [each for group in (PROJECT["dependencies"], *EXTRAS.values()) for each in group]
UNIMPORTED = {"plotly", "tzdata"}  # we read Plotly's script, and Windows has no time zones of its own


def distribution(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported():
    for path in (ROOT / "hil").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


def test_what_is_imported_is_what_is_declared():
    declared = set(map(distribution, REQUIREMENTS))
    modules = {name.partition(".")[0] for name in imported()} - {"hil", *sys.stdlib_module_names}
    owners = metadata.packages_distributions()
    provided = {module: set(map(distribution, owners.get(module, [module]))) for module in modules}
    assert [module for module, names in provided.items() if not names & declared] == []
    assert declared - set().union(*provided.values()) == UNIMPORTED


def test_every_dependency_has_a_lower_bound():
    assert [requirement for requirement in REQUIREMENTS if ">=" not in requirement] == []


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_message_for_a_missing_extra_installs_its_libraries(extra):
    words = shlex.split(missing_extra("this", extra).partition("pip install ")[2])
    assert sorted(map(distribution, words)) == sorted(map(distribution, EXTRAS[extra]))


@pytest.mark.parametrize(("installer", "command"), [("pip\n", "pip"), ("uv", "uv pip")])
def test_the_message_names_the_installer_in_use(tmp_path, monkeypatch, installer, command):
    (tmp_path / "INSTALLER").write_text(installer)
    (tmp_path / "METADATA").write_text("Requires-Dist: a\nRequires-Dist: b[c]<2,>=1; extra == 'ni'\n")
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(tmp_path))
    assert missing_extra("a rig", "ni").endswith(f'run {command} install "b[c]<2,>=1"')


def test_without_metadata_the_message_installs_from_the_clone(monkeypatch):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    assert missing_extra("a rig", "ni").endswith('pip install ".[ni]"')


def test_nothing_tells_users_to_install_the_project_from_pypi():
    paths = [*(ROOT / "hil").rglob("*.py"), *(ROOT / "docs").rglob("*.md"), *ROOT.glob("*.md")]
    hint = re.compile(r"nilm[-_]hil\[|install \W?nilm[-_]hil")
    assert [path for path in paths if hint.search(path.read_text(encoding="utf-8"))] == []
