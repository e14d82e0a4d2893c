"""Sphinx's settings. `make docs` builds the site into build/docs."""

project = "alkit"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", "alkit"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"  # Docstrings put code between single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 90


def _untyped(app, what, name, value, options, lines):
    """Napoleon takes all before the first colon of an attribute's docstring for its type."""
    if what in ("attribute", "property") and lines:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", _untyped, priority=400)
