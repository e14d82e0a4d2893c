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


def _swapping(old, new):
    def swap(app, what, name, value, options, lines):
        if what in ("attribute", "property"):
            lines[:] = [line.replace(old, new) for line in lines]

    return swap


def setup(app):
    # Napoleon takes all before the first colon of an attribute's docstring for its type, so it is shown none.
    app.connect("autodoc-process-docstring", _swapping(":", "\ue000"), priority=400)
    app.connect("autodoc-process-docstring", _swapping("\ue000", ":"), priority=600)
