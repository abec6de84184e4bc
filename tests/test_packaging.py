import tomllib

from runs import ROOT


def test_package_list_matches_directories():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join(("qcade", *path.parent.relative_to(ROOT).parts)).replace("qcade.qcade", "qcade")
        for directory in ("qcade", "agent", "viewer", "models")
        for path in (ROOT / directory).rglob("__init__.py")
    }
    assert set(declared["packages"]) == found
