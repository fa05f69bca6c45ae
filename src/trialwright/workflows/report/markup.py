"""The pieces of a page. Each takes plain text and escapes it, so that no label can become markup."""

import base64
import html
import io
import warnings
from collections.abc import Iterable, Mapping

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from trialwright.output.text import printable

# The page can load nothing and run nothing, whatever it holds.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: #fff; max-width: 58rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.8rem; line-height: 1.2; margin-bottom: .3rem }
h2 { font-size: 1.3rem; margin-top: 2.6rem; padding-bottom: .2rem; border-bottom: 2px solid #0072b2 }
h3 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
nav a { color: #005a8d; margin-right: 1.1rem; white-space: nowrap; display: inline-block }
.note, figcaption { color: #4b5560; font-size: .9rem }
.key, .caution { padding: .6rem .9rem; border-left: 4px solid #0072b2; background: #eaf4fa }
.caution { border-color: #d55e00; background: #fdf1e8 }
.scroll { overflow-x: auto; margin: .8rem 0 }
table { border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums }
summary { cursor: pointer; color: #005a8d }
th, td { padding: .22rem .6rem; text-align: right; border-bottom: 1px solid #dde2e7 }
td:not(.text) { white-space: nowrap }
th { border-bottom: 1.5px solid #1b1f24; vertical-align: bottom }
.text { text-align: left }
tr.marked { font-weight: 600; background: #eaf4fa }
pre { background: #f4f6f8; padding: .7rem .9rem; font-size: .84rem; white-space: pre-wrap; overflow-wrap: anywhere }
figure { margin: 1.2rem 0 }
img { max-width: 100%; display: block; margin: 0 auto .3rem }
@media print { nav { display: none } body { margin: 0; font-size: 11pt } table { font-size: 9pt }
  .scroll { overflow: visible } figure, table { break-inside: avoid }
  h2, h3 { break-after: avoid } }
"""


def escaped(text: object) -> str:
    return html.escape(printable(text))


def paragraphs(texts: Iterable[str], style: str | None = None) -> str:
    opening = f'<p class="{style}">' if style else "<p>"
    return "\n".join(f"{opening}{escaped(text)}</p>" for text in texts)


def key_lines(lines: Iterable[str]) -> str:
    """The main result, whose first line says what it is of."""
    first, *others = map(escaped, lines)
    return f'<p class="key">{"<br>".join([f"<strong>{first}</strong>", *others])}</p>'


def folded(summary: str, piece: str) -> str:
    """A piece that opens on a click."""
    return f"<details><summary>{escaped(summary)}</summary>{piece}</details>"


def heading(text: str) -> str:
    return f"<h3>{escaped(text)}</h3>"


def verbatim(lines: Iterable[str]) -> str:
    return "<pre>{}</pre>".format("\n".join(map(escaped, lines)))


def table(frame: pd.DataFrame, labels: int = 1, marked: Iterable[bool] | None = None) -> str:
    """The first `labels` columns are words, and the rest numbers. Marked rows stand out."""

    def row(cells: Iterable[object], tag: str, stands_out: bool) -> str:
        aligned = [(' class="text"' * (k < labels), escaped(cell)) for k, cell in enumerate(cells)]
        opening = '<tr class="marked">' if stands_out else "<tr>"
        return f"{opening}{''.join(f'<{tag}{style}>{text}</{tag}>' for style, text in aligned)}</tr>"

    flags = [False] * len(frame) if marked is None else marked
    body = "\n".join(row(cells, "td", flag) for cells, flag in zip(frame.itertuples(index=False), flags, strict=True))
    head = row(frame.columns, "th", False)
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>\n{body}\n</tbody></table></div>'


def picture(figure: Figure, caption: str) -> str:
    """As an SVG image, which can neither run scripts nor clash with the page. The browser's fonts draw its text."""
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "trialwright"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if layout := figure.get_layout_engine():  # saving would draw the whole figure once more to lay it out
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    source, text = base64.b64encode(drawing.getvalue()).decode(), escaped(caption)
    width = round(88 * figure.get_figwidth())
    image = f'<img alt="{text}" width="{width}" src="data:image/svg+xml;base64,{source}">'
    return f"<figure>{image}<figcaption>{text}</figcaption></figure>"


def page(title: str, subtitle: str, sections: Mapping[str, Iterable[str]]) -> str:
    """`sections` maps each heading, which is one of our own words, to its pieces."""
    links = "".join(f'<a href="#{name.lower().replace(" ", "-")}">{name}</a>' for name in sections)
    body = "\n".join(
        '<section id="{}"><h2>{}</h2>\n{}\n</section>'.format(name.lower().replace(" ", "-"), name, "\n".join(pieces))
        for name, pieces in sections.items()
    )
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escaped(title)}</title>
<style>{_STYLE}</style>
</head>
<body>
<header><h1>{escaped(title)}</h1>{paragraphs([subtitle], "note")}<nav>{links}</nav></header>
<main>
{body}
</main>
</body>
</html>
"""
