from io import BytesIO

import pytest

from trialwright import rates

USUAL = {"control": 0.3, "treated": 0.4, "cluster_size": rates.ZeroTruncatedPoisson(6.5), "icc": 0.2}


def test_the_rates_distribution_holds_all_the_probability():
    above, _ = rates.ZeroTruncatedPoissonBinomial(1, 0.3).plot().axes
    assert above.patches[0].get_data().values.sum() == pytest.approx(1)


def test_variance_factors_lie_between_their_bounds():
    upper, mean, cautious, pooled, lower = (line.get_ydata() for line in rates.plot_variance_factors().axes[0].lines)
    assert ((upper > mean) & (mean > pooled) & (cautious > pooled) & (pooled > lower)).all()


def test_plans_draw_their_own_numbers():
    size = rates.sample_size(**USUAL)
    assert size.plot().axes[0].lines[-1].get_xydata().tolist() == [[size.n, size.power]]
    study = rates.power(**USUAL, n=[200, 300])
    assert study.plot().axes[0].lines[0].get_ydata()[[0, -1]] == pytest.approx(study.power)
    screening = rates.screening(**USUAL)
    assert screening.plot().axes[0].lines[1].get_ydata().tolist() == screening.table["screened"].tolist()


def test_a_curve_of_both_methods_marks_the_simulated_powers():
    study = rates.power(**USUAL, n=[20, 300])
    (dots,) = study.plot().axes[0].containers
    assert dots.lines[0].get_xydata().tolist() == [[20, study.power[0]]]


def test_labels_stay_text(compare, weil):
    name = "$\\nonsense$ <b>\x1b[2J"
    result = compare(weil.replace("drug", name), subject="id")
    figure = result.plot()
    figure.savefig(BytesIO())
    assert len(figure.axes[0].collections[0].get_offsets()) == 16
    assert "\x1b" not in str(result)
    assert "<b>" not in result._repr_html_()
