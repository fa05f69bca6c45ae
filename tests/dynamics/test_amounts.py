"""Amounts against NONMEM's predictions, and against SciPy's `expm` and Radau on simulated systems and regimens."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from benchmarks.doses_by_scipy import amounts_on_rows, by_expm, by_radau, random_records


def system(rates, initial, arguments=lambda place: (0, 1, 1, 1)):
    """A model whose outputs are its amounts. `rates(time, amounts)` serves SciPy too."""

    @tw.model
    def amounts(m, time):
        own = [m.compartment(f"c{k}", start, *arguments(k)) for k, start in enumerate(initial)]
        for k, (amount, rate) in enumerate(zip(own, rates(time, own), strict=True)):
            m.derivative(amount, rate)
            m.output(f"a{k}", amount)
        return {"DV": tw.Normal(own[0], m.parameter("sd", 1))}

    return amounts


def both(records, rates, advance, initial, arguments=lambda place: (0, 1, 1, 1), **options):
    data = tw.read(records)
    found = tw.predict(system(rates, initial, arguments), data).filter(regex=r"^a\d")[data.frame["DV"].notna()]
    wanted = [amounts_on_rows(rows, advance, initial, arguments, **options) for _, rows in records.groupby("ID")]
    return found.to_numpy(), np.vstack(wanted)[records["DV"].notna()]


def random_arguments(rng, size):
    """Lags that pass samples, and one beyond the shorter interval."""
    table = np.column_stack([rng.choice([0, 1.7, 7.3], size), *rng.uniform([0.3, 5, 0.5], [1.2, 40, 8], (size, 3)).T])
    return lambda place: table[place].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_linear_systems_equal_the_matrix_exponential(seed):
    rng, size = np.random.default_rng(seed), 1 + seed % 5
    equal = seed % 2  # every rate the same, so that eigenvalues coincide
    flows = (np.full((size, size), 0.4) if equal else 10 ** rng.uniform(-1, 2, (size, size))) * (
        np.eye(size, k=-1) + np.triu(rng.random((size, size)) < 0.3 * (not equal), 1)
    )
    matrix = flows - np.diag(flows.sum(axis=0) + (0.4 * (np.arange(size) == size - 1) if equal else 0.2))

    def rates(time, amounts):
        return [sum(entry * amount for entry, amount in zip(row, amounts, strict=True) if entry) for row in matrix]

    records = random_records(rng, 6, range(1, min(size, 2) + 1))
    found, wanted = both(records, rates, by_expm(matrix), [0] * size, random_arguments(rng, size), run=30)
    assert found == pytest.approx(wanted, rel=1e-8, abs=1e-9)


def saturable_with_feedback(rng):
    ka, vmax, km, kout, hill = 10 ** rng.uniform([-0.3, 1.3, 0.7, -0.3, 0], [2.5, 1.6, 1.3, 0.3, 0.4])
    return [0, 0, 10], lambda t, y: [
        -ka * y[0],
        ka * y[0] - vmax * y[1] / (km + y[1]) - 0.03 * y[1] * y[2],
        kout * (10 * (1 + y[1] ** 2 / (400 + y[1] ** 2)) - y[2] * (y[2] / 10) ** hill),
    ]


def binding(rng):
    """Target-mediated disposition, which is stiff."""
    on, off, loss = 10 ** rng.uniform([1, 0, -0.4], [2.5, 1, 0])
    return [0, 5, 0], lambda t, y: [
        -0.4 * y[0] - on * y[0] * y[1] + off * y[2],
        0.5 * (5 - y[1]) - on * y[0] * y[1] + off * y[2],
        on * y[0] * y[1] - (off + loss) * y[2],
    ]


@pytest.mark.parametrize(("make", "seed"), [(saturable_with_feedback, 0), (saturable_with_feedback, 1), (binding, 2)])
def test_other_systems_equal_radau(make, seed):
    rng = np.random.default_rng(seed)
    initial, rates = make(rng)
    records = random_records(rng, 2, [1], ("plain", "plain", "reset"), doses=2)
    advance = by_radau(lambda t, y: np.array(rates(t, y)))
    found, wanted = both(records, rates, advance, initial, random_arguments(rng, 3))
    assert found == pytest.approx(wanted, rel=2e-6, abs=1e-7)


def test_a_saturable_steady_state_is_that_of_a_long_run():
    def rates(time, y):
        return [-1.1 * y[0], 1.1 * y[0] - 30 * y[1] / (25 + y[1])]

    rng = np.random.default_rng(3)
    records, advance = random_records(rng, 2, [1], ("steady",), doses=1), by_radau(lambda *own: np.array(rates(*own)))
    found, wanted = both(records, rates, advance, [0, 0], random_arguments(rng, 2), run=10)
    assert found == pytest.approx(wanted, rel=2e-6, abs=1e-7)


def single_dose(times, **columns):
    return pd.DataFrame({"ID": 1, "TIME": [0, *times], "AMT": [100] + [0] * len(times), **columns}).assign(
        DV=lambda rows: np.where(rows["AMT"] > 0, np.nan, 1.0)
    )


def test_time_runs_on_between_rows_and_a_short_pulse_is_not_stepped_over():
    times = np.array([1.0, 30, 80])
    model = system(lambda t, y: [-0.02 * t * y[0], 50 * ((t % 24 > 5) & (t % 24 < 5.01)) + 0 * y[0]], [0, 0])
    found = tw.predict(model, single_dose(times))[1:]
    assert found["a0"].to_numpy() == pytest.approx(100 * np.exp(-0.01 * times**2), rel=1e-6, abs=1e-9)
    assert found["a1"].to_numpy() == pytest.approx([0, 1, 2], rel=1e-9)


@pytest.mark.parametrize(
    ("shape", "start", "shift"), [(0.3, 0, 0), (0.6, 0, 1e-16), (1.4, 0, 0), (6, 0, 0), (0.6, 24, 0)]
)
def test_a_power_of_time_is_integrated_from_its_start(shape, start, shift):
    def rates(time, amounts):
        hazard = tw.where(time > start, 0.3 * shape * (time - start + shift) ** (shape - 1), 0)
        return [-hazard * amounts[0], hazard]

    times = np.array([0.01, 0.9, 1.5])
    found = tw.predict(system(rates, [0, 0]), single_dose(start + times))[1:]
    assert found["a1"].to_numpy() == pytest.approx(0.3 * times**shape, rel=1e-6)
    assert found["a0"].to_numpy() == pytest.approx(100 * np.exp(-0.3 * times**shape), rel=1e-6)


def test_a_rows_covariate_governs_the_interval_that_ends_at_it_and_added_doses_bring_none_back():
    @tw.model
    def changing(m, K):
        return {"DV": tw.Normal(tw.pk(m, K, 1), m.parameter("sd", 1))}

    records = single_dose([3, 10], K=[9, 0.1, 0.3], ADDL=[2, 0, 0], II=[4, 0, 0])
    at_3 = 100 * np.exp(-0.3)
    at_10 = at_3 * np.exp(-0.3 * 7) + 100 * np.exp(-0.3 * 6) + 100 * np.exp(-0.3 * 2)
    data = tw.read(records)
    assert tw.predict(changing, data)["DV"][data.frame["DV"].notna()].tolist() == pytest.approx([at_3, at_10])


def test_a_sample_at_a_doses_time_comes_before_or_after_it_as_the_file_has_it():
    records = pd.DataFrame({"ID": 1, "TIME": [0, 0.3, 0.1 + 0.2, 0.3], "AMT": [8, 0, 8, 0], "DV": [None, 1, None, 1]})
    found = tw.predict(system(lambda t, y: [-y[0]], [0]), tw.read(records, repeats=True))["a0"]
    assert found[[1, 3]].tolist() == pytest.approx([8 * np.exp(-0.3), 8 * np.exp(-0.3) + 8])


@pytest.mark.parametrize("transit", [2, (3, 0.7)])
def test_pk_is_the_usual_system(transit):
    @tw.model
    def usual(m):
        concentration = tw.pk(m, 2, 10, 1.3, [(4, 30), (0.5, 80)], transit, lag=0.4, bioavailability=0.8)
        m.output("site", tw.curves.effect_compartment(m, concentration, 0.25))
        return {"DV": tw.Normal(concentration, m.parameter("sd", 1))}

    count, speed = transit if isinstance(transit, tuple) else (transit, 1.3)
    matrix, chain = np.zeros((5 + count,) * 2), [0, *range(4, 4 + count), 1]
    moves = [(1, 2, 0.4), (2, 1, 4 / 30), (1, 3, 0.05), (3, 1, 0.5 / 80), (chain[-2], 1, 1.3)]
    for source, target, rate in moves + [(chain[k], chain[k + 1], speed) for k in range(count)]:
        matrix[[source, target], source] += [-rate, rate]
    matrix[1, 1] -= 0.2
    matrix[-1, [1, -1]] = 0.025, -0.25
    times = np.array([0.5, 2, 9, 100])
    wanted = np.array([by_expm(matrix)(80 * np.eye(len(matrix))[0], 0.4, time, 0) for time in times])
    assert tw.predict(usual, single_dose(times)).drop(columns=["ID", "TIME"])[1:].to_numpy() == pytest.approx(
        wanted[:, [1, -1]] / [10, 1], rel=1e-9
    )


@pytest.mark.parametrize(
    ("effect", "made", "lost"),
    [
        ("inhibits_production", 0.4, 1),
        ("inhibits_loss", 1, 0.4),
        ("stimulates_production", 1.6, 1),
        ("stimulates_loss", 1, 1.6),
    ],
)
def test_turnover_under_a_constant_effect_has_its_closed_form(effect, made, lost):
    model = tw.model(lambda m: {"DV": tw.Normal(tw.curves.turnover(m, 50, 0.2, **{effect: 0.6}), m.parameter("sd", 1))})
    times, level = np.array([0.0, 1, 7, 90]), 50 * made / lost
    found = tw.predict(model, pd.DataFrame({"ID": 1, "TIME": times}))["DV"].to_numpy()
    assert found == pytest.approx(level + (50 - level) * np.exp(-0.2 * lost * times))


@pytest.fixture(scope="module")
def regimens(trial_file):
    """The model is that of nlmixr2data's `nmtest`."""

    @tw.model
    def nmtest(m, lagt, bioav, rat2, dur2):
        depot = m.compartment("depot")
        central = m.compartment("central", lag=lagt, bioavailability=bioav, rate=rat2, duration=dur2)
        m.derivative(depot, -1.5 * depot)
        m.derivative(central, 1.5 * depot - 1.1 / 20 * central)
        return {"cp": tw.Normal(1000 * central / 20, m.parameter("sd", 1))}

    records = pd.read_csv(trial_file("dosing_nonmem.csv"))
    data = tw.read(records)
    sampled = data.frame["evid"] == 0
    return records, records[records["evid"] == 0].assign(ours=tw.predict(nmtest, data)["cp"][sampled].to_numpy())


def test_regimens_equal_nonmems_but_for_a_steady_state_with_a_lag_beyond_its_interval(regimens):
    records, samples = regimens
    late = records.loc[(records["ss"] > 0) & (records["lagt"] > records["ii"]) & (records["amt"] > 0), "id"]
    usual = samples[~samples["id"].isin(late)]
    assert usual["id"].nunique() == 42
    assert usual["ours"].to_numpy() == pytest.approx(usual["cp"].to_numpy(), rel=5.1e-5)


def test_those_equal_a_long_run_of_single_doses_where_nonmem_does_not(regimens):
    records, samples = regimens
    advance = by_expm(np.array([[-1.5, 0], [1.5, -1.1 / 20]]))
    for regimen in (409, 410, 411, 415, 509, 510, 610, 709, 809, 825, 909, 1009):
        rows, own = records[records["id"] == regimen].rename(columns=str.upper), samples[samples["id"] == regimen]
        arguments = rows[["LAGT", "BIOAV", "RAT2", "DUR2"]].iloc[0].tolist()
        wanted = 50 * amounts_on_rows(rows, advance, [0, 0], lambda _: arguments, run=60)[rows["EVID"] == 0, 1]  # noqa: B023
        assert own["ours"].to_numpy() == pytest.approx(wanted, rel=1e-9)
        assert own["cp"].to_numpy() != pytest.approx(wanted, rel=0.05)
