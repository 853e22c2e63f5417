"""Where the page's files are."""

from __future__ import annotations

from pathlib import Path

from hpod.model.errors import HpodError, import_extra

STATIC = Path(__file__).with_name("static")


def plotly_script(purpose: str, packages: str = "plotly") -> Path:
    """Plotly's Python package is installed only for the JavaScript that it carries."""
    package = import_extra("plotly", packages, purpose)
    script = Path(package.__path__[0], "package_data", "plotly.min.js")
    if not script.is_file():
        raise HpodError(
            f"{purpose} needs {script}, which is missing. Run: pip install --force-reinstall plotly"
        )
    return script
