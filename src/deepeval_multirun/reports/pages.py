"""Fills a template to make one self-contained page, with all text escaped."""

from __future__ import annotations

from jinja2 import Environment, PackageLoader, StrictUndefined

from deepeval_multirun.core.text import dollars, printable


def render_page(template: str, **values: object) -> str:
    jinja = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(text=printable, dollars=dollars)
    return jinja.get_template(template).render(values)
