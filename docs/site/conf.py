"""Sphinx's settings. make.py runs it on the sources that pages.py lays out."""

project = html_title = "capkit"
language = "en"
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc", "extension", "pictures"]
exclude_patterns = ["assets", "files"]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"
nb_mime_priority_overrides = [("html", "image/jpeg", 45)]  # before a photograph's far larger PNG
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
myst_ref_domains = ["std"]  # a link to #mmd means the explorer, and not the function
smartquotes = False  # it would make a dash of the two hyphens of an option

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_default_options = {
    # scikit-learn adds three to the estimator, and only training calls Snapshot.expire.
    "exclude-members": "set_fit_request, set_predict_request, set_score_request, expire"
}
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "navbar_persistent": [],  # a second search field, in a bar of its own
    "footer_content_items": [],
    "search_bar_text": "Search the course",
}
html_context = {"default_mode": "auto"}
html_favicon = "icon.svg"
html_math_renderer = "katex"
html_css_files = ["katex/katex.min.css", "site.css"]
html_js_files = [("site.js", {"defer": "defer"})]
html_copy_source = False
html_use_index = html_domain_indices = False
