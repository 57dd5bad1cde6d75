"""The CMake files that users meet."""

import shutil
import subprocess
import sys

from tests.servers import ROOT, assert_succeeds


def cmake(*arguments):
    return subprocess.run(["cmake", *map(str, arguments)], capture_output=True, text=True)


def test_a_copy_of_the_example_simulator_configures_on_its_own(tmp_path):
    """`make cpp` compiles it by the same file."""
    copy = shutil.copytree(ROOT / "cpp_client/examples/cartpole", tmp_path / "mine")
    result = cmake("-S", copy, "-B", copy / "build", f"-DPython_EXECUTABLE={sys.executable}")
    assert_succeeds(result)


def test_configuring_with_an_old_torch_says_what_is_needed(tmp_path):
    (headers := tmp_path / "include/torch/csrc/api/include/torch").mkdir(parents=True)
    (headers / "version.h").write_text(
        "#define TORCH_VERSION_MAJOR 2\n\n#define TORCH_VERSION_MINOR 6\n"
    )
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libtorch_cpu.so").touch()
    result = cmake(f"-DTORCH_ROOT={tmp_path}", "-P", ROOT / "cpp_client/cmake/libtorch.cmake")
    assert result.returncode != 0
    assert "needs torch 2.7 or later" in result.stderr
    assert "pip install --upgrade 'torch>=2.7'" in result.stderr
