"""Builds the compiled core where that is possible. pyproject.toml has everything else."""

import sys
import sysconfig
from pathlib import Path

import numpy as np
from setuptools import Extension, setup

CORE = Extension(
    "envserver.core._compiled",
    sources=["envserver/core/module.cc"],
    depends=[
        str(path) for kind in ("h", "cc") for path in Path("envserver/core").glob(f"*.{kind}")
    ],
    include_dirs=[np.get_include()],
    extra_compile_args=["-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-fopenmp-simd"],
    extra_link_args=["-pthread"],
    optional=True,  # Without a compiler, the same design runs in Python.
)

# The core relies on the GIL, and importing it would turn that on in a free-threaded Python.
HAS_CORE = sys.platform == "linux" and not sysconfig.get_config_var("Py_GIL_DISABLED")

setup(ext_modules=[CORE] if HAS_CORE else [])
