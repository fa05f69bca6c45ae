"""Writes docs/api.md, the list of public names from which MkDocs makes the reference."""

from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from types import ModuleType

import trialwright as tw

EXAMPLE = """import trialwright as tw

result = tw.ANCOVA("score")(tw.example_trial())  # a simulated trial
print(f"{result.estimate:.2f}, p = {result.p_value:.3f}")"""
SECTIONS = {
    "data": "Data",
    "modeling": "Models",
    "expressions": "Functions",
    "families": "Families",
    "estimation": "Fits",
    "simulation": "Simulation",
    "studies": "Studies",
    "diagnostics": "Checks",
    "workflows": "Whole analyses",
    "nonmem": "NONMEM",
    "rates": "Rates",
    "decision": "Decisions",
    "errors": "Errors",
}


def public_objects(module):
    for name in module.__all__:
        item = getattr(module, name)
        if isinstance(item, ModuleType):
            yield from public_objects(item) if hasattr(item, "__all__") else [item.__name__]
        elif getattr(item, "__module__", "").startswith("trialwright") and hasattr(item, "__name__"):
            yield f"{item.__module__}.{item.__name__}"


def printed(code):
    with redirect_stdout(StringIO()) as output:
        exec(code, {})
    return output.getvalue().rstrip()


def page():
    paths = ["trialwright.modeling.tracing.Tracer", *dict.fromkeys(public_objects(tw))]
    lines = ["# API reference", "", "```python", EXAMPLE, "```", "", "```text", printed(EXAMPLE), "```", ""]
    lines += ["All of these are reached from `tw`. `Tracer` is a model's `m`."]
    for folder, title in SECTIONS.items():
        lines += ["", f"## {title}", "", *(f"::: {path}" for path in paths if path.split(".")[1] == folder)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "api.md").write_text(page())
