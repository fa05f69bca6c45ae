"""What `benchmarks.features` times: each feature, and its inputs. All but paquid.csv are simulated."""

from benchmarks.feature_cases import decisions, designs, doses, events, scores, visits

FEATURES = [feature for part in (scores, doses, events, visits, designs, decisions) for feature in part.FEATURES]
