"""The manual as a site: `make docs`. Its source folder is the repository, so links work in both."""

import importlib.metadata
import re
import shutil
from pathlib import Path

project = "envserver"
release = importlib.metadata.version("envserver")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs", "docs/*"]
myst_heading_anchors = 3  # With GitHub's names for them.

default_role = "literal"  # Docstrings put code in single backticks.
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"envserver {release}"
html_show_copyright = False
html_copy_source = False


def add_contents(app, page, source):
    """The sidebar follows the README's table of pages, so no page needs Sphinx's own syntax."""
    if page == root_doc:
        table = source[0].partition("\n## Manual\n")[2]
        pages = re.findall(r"\]\((\S*\.(?:md|rst))\)", table)
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def add_index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
