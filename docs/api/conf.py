"""The Sphinx configuration of the API reference, which `make docs` builds from the docstrings."""

import polars_cvi

project = "polars-cvi"
release = polars_cvi.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The docstrings mark code with single backticks, and give each parameter's type and default.
default_role = "code"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
smartquotes = False

html_show_copyright = False
html_show_sourcelink = False
toc_object_entries_show_parents = "hide"
