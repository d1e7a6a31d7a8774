"""Sphinx's settings for the manual. scripts/build-site runs it."""

import gc
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# AutoAPI looks for base classes on this path. It only parses the package, which therefore need not be built.
sys.path[:0] = [str(CHECKOUT / "docs/site"), str(CHECKOUT / "python")]
# Nearly all objects live until the end, so the collector would only cost time.
gc.disable()

project = "Tutti"
extensions = ["myst_parser", "breathe", "autoapi.extension", "pages", "c_reference", "python_reference"]
root_doc = "docs/index"
source_suffix = {".md": "markdown"}
smartquotes = False
myst_heading_anchors = 4
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
# AutoAPI cannot follow every import between private modules. The site's test looks for each public name.
suppress_warnings = ["autoapi.python_import_resolution"]

html_theme = "furo"
html_title = "Tutti"
html_extra_path = ["index.html"]
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False

breathe_default_project = "tutti"
breathe_domain_by_extension = {"h": "c", "hpp": "cpp"}
breathe_show_define_initializer = True
breathe_show_enumvalue_initializer = True
breathe_show_include = False

autoapi_dirs = [str(CHECKOUT / "python/tutticcl")]
autoapi_root = "docs/reference"
autoapi_template_dir = str(CHECKOUT / "docs/site/templates")
autoapi_options = ["members", "imported-members", "inherited-members"]
autoapi_add_toctree_entry = False
autoapi_keep_files = True
autosummary_generate = False
