import os
import subprocess
import sys

CALLER = """
import callee
from callee import doubled
from cellfix.compiled import kernel

@kernel
def total(value):
    return doubled(value) + callee.OFFSET

print(total(1), sum(total.stats.cache_hits.values()))
"""


def run(folder, factor, offset, **overrides):
    (folder / "caller.py").exists() or (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(
        f"from cellfix.compiled import inlined\nOFFSET = {offset}\ndoubled = inlined(lambda value: {factor} * value)\n"
    )
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name} | overrides
    words = [sys.executable, "-B", folder / "caller.py"]
    result = subprocess.run(words, capture_output=True, text=True, check=True, env=environment)
    value, cache_hits = result.stdout.split()
    assert not ("compiling" in result.stderr and cache_hits == "1")
    assert "compiling" in result.stderr or "TMPDIR" in overrides
    return [value, cache_hits]


def test_editing_a_callee_or_a_constant_elsewhere_compiles_the_caller_again(tmp_path):
    assert [run(tmp_path, *edit) for edit in ((2, 0), (3, 0), (3, 5))] == [["2", "0"], ["3", "0"], ["8", "0"]]


def test_an_install_that_cannot_be_written_keeps_its_cache_in_a_private_temporary_folder(tmp_path):
    for blocked in ("__pycache__", "home"):
        (tmp_path / blocked).touch()
    places = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert [run(tmp_path, 2, 0, **places) for _ in range(2)] == [["2", "0"], ["2", "1"]]
    next(tmp_path.glob("cellfix-numba-*")).chmod(0o777)
    assert run(tmp_path, 2, 0, **places) == ["2", "0"]
