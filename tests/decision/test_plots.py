from io import BytesIO

from matplotlib.text import Text

from trialwright.decision import Diagram, Normal, NormalStudy, enbs

# As a formula this would not parse, and drawing it would raise.
AWKWARD = r"_$\nosuch{$"


def test_every_figure_keeps_labels_as_text():
    diagram = Diagram()
    diagram.decision("choice", ["usual", AWKWARD])
    diagram.uncertain(f"input {AWKWARD}", Normal(1, 1))
    diagram.patient("kind", {AWKWARD: 0.5, "other": 0.5})
    diagram.value("gain", lambda choice, x: x * (choice != "usual"), given=["choice", f"input {AWKWARD}"])
    diagram.cost("price", lambda choice: choice != "usual")
    results = diagram.simulate(200, seed=1, wtp=2)
    study = NormalStudy(f"input {AWKWARD}", sd=3)
    values = results.evsi({AWKWARD: study, "other": study}, [5, 50])
    pictured = [
        diagram,
        results,
        results.frontier(),
        results.acceptability(),
        results.tornado(),
        results.who_benefits(AWKWARD, "usual"),
        results.information(),
        diagram.sweep("kind", [AWKWARD, "other"], 100, seed=1, wtp=2),
        values,
        enbs(values, population=1000, cost_per_patient=1),
    ]
    for result in pictured:
        figure = result.plot()
        figure.savefig(BytesIO(), format="png", dpi=30)
        assert any("nosuch" in text.get_text() for text in figure.findobj(Text))
        assert "nosuch" in str(result)
