import subprocess

from envserver.sdk import SDK_PATH
from tests.servers import ROOT

STRICT = ["-Wall", "-Wextra", "-Werror", "-g", f"-I{SDK_PATH}"]
LIBRARY = ["-shared", "-fPIC"]


def build(compiler, source, output, *flags):
    command = [compiler, *STRICT, *map(str, flags), ROOT / source, "-o", output]
    subprocess.run(command, check=True, cwd=output.parent)
    return output


def build_walkers(folder):
    """The library and the program."""
    source, c99 = "tests/simulators/walker.c", ["-std=c99", "-pedantic"]
    library = build("cc", source, folder / "libwalker.so", *c99, *LIBRARY, "-DLIBRARY")
    return library, build("cc", source, folder / "walker", *c99)
