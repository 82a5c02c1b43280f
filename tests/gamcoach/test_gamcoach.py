"""GAM Coach's interface, and a test for each fault of the original and its peers."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

from lender import INPUTS, applicants
from recourse_engine.gamcoach import GAMCoach

QUICK = {"outer_bags": 1, "max_rounds": 20, "n_jobs": 1}


def by_hand(types, tables, intercept, classes=(0, 1)):
    """A real EBM with these tables, which leave out the missing and unseen slots."""
    rng, names = np.random.default_rng(0), list(types)
    data = pd.DataFrame(
        {
            name: rng.choice(kind if isinstance(kind[0], str) else np.arange(-9, 10.0), 200)
            for name, kind in types.items()
        }
    )
    pairs = [tuple(map(names.index, term)) for term in tables if isinstance(term, tuple)]
    kind = ExplainableBoostingClassifier if classes else ExplainableBoostingRegressor
    ebm = kind(feature_types=list(types.values()), interactions=pairs, **QUICK)
    ebm.fit(data, rng.choice(classes or [0.0, 1.0], 200))
    ebm.intercept_ = np.array([float(intercept)]) if classes else float(intercept)
    for at, features in enumerate(ebm.term_features_):
        term = tuple(names[f] for f in features) if len(features) > 1 else names[features[0]]
        given = np.pad(np.array(tables[term], float), 1) if term in tables else 0
        ebm.term_scores_[at] = ebm.term_scores_[at] * 0 + given
    return ebm, data


def plans(ebm, data, row, **options):
    scales = dict.fromkeys(data.select_dtypes("number"), 1.0)
    return GAMCoach(ebm, data, scales).generate_cfs(row, verbose=0, **options)


@pytest.fixture(scope="module")
def people():
    return applicants(400)[INPUTS].to_pandas().to_numpy(object)


@pytest.fixture(scope="module")
def refused(ebm, people):
    return people[(ebm.predict(people) == 0) & (people[:, 2] < 2)]


def test_moves_that_help_only_together_are_found():
    ebm, data = by_hand({"a": [1.0], "b": [1.0]}, {"a": [0, -1], ("a", "b"): [[0, 0], [0, 3]]}, -1)
    assert plans(ebm, data, [0, 0]).data.tolist() == [[1, 1]]


def test_an_option_whose_gain_is_near_a_cheaper_ones_is_kept():
    ebm, data = by_hand({"a": [1.0, 2.0, 8.0]}, {"a": [0, 0.9999, 1.0001, 5]}, -1)
    assert plans(ebm, data, [0], sim_threshold=0.5, sim_threshold_factor=0.5).values == [2]


def test_a_pair_cut_inside_a_main_bin_is_found():
    ebm, data = by_hand({"a": [5.0], "b": [5.0]}, {("a", "b"): [[0, 0], [2, 2]]}, -1)
    ebm.bins_[0] = [np.array([5.0]), np.array([2.0])]
    assert plans(ebm, data, [0, 0]).data.tolist() == [[2, 0]]


def test_a_bin_that_a_range_partly_allows_is_used():
    ebm, data = by_hand({"a": [1.0, 5.0]}, {"a": [0, 2, 0]}, -1)
    assert plans(ebm, data, [0], feature_ranges={"a": [3, 4]}).data.tolist() == [[3]]


def test_the_auto_weight_is_the_same_for_everyone(ebm, people, refused):
    coach = GAMCoach(ebm, people)
    found = [coach.generate_cfs(row, features_to_vary=["home"], verbose=0) for row in refused]
    costs = [plans.values[0] for plans in found if len(plans) and plans.data[0, 3] == "own"]
    assert len(costs) > 3 and len(set(costs)) == 1
    assert costs[0] != pytest.approx(coach.cat_distances["home"]["own"])


def test_a_mad_of_zero_does_not_leave_the_cost_in_raw_units():
    ebm, _ = by_hand({"a": [1000.0]}, {"a": [0, 2]}, -1)
    found = GAMCoach(ebm, np.array([[0], [0], [0], [2000]])).generate_cfs([0], verbose=0)
    assert found.values == [1000 / 500]


def test_moving_down_does_not_skip_a_narrow_bin():
    ebm, data = by_hand({"a": [1.0, 1.00001]}, {"a": [0, 2, 0]}, -1)
    assert 1 <= plans(ebm, data, [3]).data[0, 0] < 1.00001


@pytest.mark.parametrize(
    ("cut", "scores", "start", "whole"),
    [(3.0, [0, 2], 0, 3), (3.0, [2, 0], 6, 2), (-2.5, [0, 2], -6, -2), (-2.5, [2, 0], 0, -3)],
)
def test_whole_numbers_at_whole_and_negative_cuts(cut, scores, start, whole):
    ebm, data = by_hand({"a": [cut]}, {"a": scores}, -1)
    assert plans(ebm, data, [start], continuous_integer_features=["a"]).data.tolist() == [[whole]]


def test_both_ends_of_a_target_bind_the_whole_plan_with_its_pairs():
    tables = {"a": [0, 3, 5], "b": [0, 3], ("a", "b"): [[0, 0], [0, 4], [0, 0]]}
    ebm, data = by_hand({"a": [1.0, 7.0], "b": [1.0]}, tables, 0, classes=None)
    found = plans(ebm, data, [0, 0], target_range=[4.5, 6.5], total_cfs=5).to_df()
    assert found.to_dict("list") == {"a": [7], "b": [0], "new_prediction": [5]}


def test_a_column_may_be_named_like_a_pair():
    types = {"a": [1.0], "b": [1.0], "a x b": [4.0]}
    ebm, data = by_hand(types, {"a x b": [0, 2], ("a", "b"): [[0, 0], [0, 2]]}, -1)
    assert plans(ebm, data, [0, 0, 0], total_cfs=2).data.tolist() == [[1, 1, 0], [0, 0, 4]]


def test_missing_values_ordinal_features_and_text_labels():
    types = {"a": [1.0], "school": ["low", "middle", "high"]}
    ebm, data = by_hand(types, {"a": [0, 9], "school": [0, 0, 2]}, -1, classes=("no", "yes"))
    (plan,) = plans(ebm, data, [np.nan, "low"], total_cfs=3).to_df().to_dict("records")
    assert np.isnan(plan["a"]) and (plan["school"], plan["new_prediction"]) == ("high", "yes")


def test_no_plan_is_a_proof_and_an_empty_table(capsys):
    ebm, data = by_hand({"a": [1.0]}, {"a": [0, 0.5]}, -1)
    found = plans(ebm, data, [0])
    found.show()
    assert found.status == "infeasible" and "proven" in capsys.readouterr().out
    assert found.to_df().empty and list(found.to_df()) == ["a", "new_prediction"]


def test_an_approval_is_flipped_too(ebm, people):
    row = people[ebm.predict(people) == 1][:1]
    assert ebm.predict(GAMCoach(ebm, people).generate_cfs(row, verbose=0).data).tolist() == [0]


def test_a_hundred_plans_are_distinct_approved_in_order_and_all_there_are(ebm, people, refused):
    found = GAMCoach(ebm, people).generate_cfs(refused[0], total_cfs=100, verbose=0)
    assert 5 < len(found) < 100 and len({tuple(row) for row in found.data}) == len(found)
    assert ebm.predict(found.data).all() and found.values == sorted(found.values)
    values = [
        [present, *(set(bins[0]) - set(taken))]
        if isinstance(bins[0], dict)
        else [present, *unused_points(bins, taken[taken != present])]
        for present, bins, taken in zip(refused[0], ebm.bins_, found.data.T, strict=True)
    ]
    assert not ebm.predict(np.array(list(itertools.product(*values)), object)).any()


def unused_points(bins, taken):
    cuts = np.concatenate(bins)
    points = np.append(cuts, cuts.min() - 1)
    used = np.searchsorted(bins[0], taken.astype(float), side="right")
    return points[~np.isin(np.searchsorted(bins[0], points, side="right"), used)]


def test_plans_keep_their_rules_and_still_flip_once_saved(ebm, people, refused, tmp_path):
    coach, count = GAMCoach(ebm, people), 0
    rules = {
        "features_to_vary": ["income", "home", "late"],
        "feature_ranges": {"income": [0, 4500], "home": ["own"]},
        "continuous_integer_features": ["late"],
        "max_num_features_to_vary": 2,
    }
    for row in refused[:20]:
        coach.generate_cfs(row, 3, verbose=0, **rules).to_df().to_csv(tmp_path / "plans.csv")
        saved = pd.read_csv(tmp_path / "plans.csv", dtype={"branch": str})[INPUTS]
        for plan in saved.to_numpy(object):
            changed = {name for name, a, b in zip(INPUTS, row, plan, strict=True) if a != b}
            assert changed <= {"income", "home", "late"} and len(changed) <= 2
            assert plan[0] <= max(4500, row[0]) and plan[2] % 1 == 0 and plan[3] in ("own", row[3])
            assert ebm.predict(plan[None])[0] == 1
            count += 1
    assert count > 20


@pytest.mark.parametrize("kind", [object, str])
def test_an_ebm_fitted_on_a_bare_array(people, kind):
    rows = people[:, :4].astype(kind)
    ebm = ExplainableBoostingClassifier(interactions=2, **QUICK).fit(rows, people[:, 0] > 3500)
    row = rows[np.argmin(ebm.decision_function(rows))]
    found = GAMCoach(ebm, rows).generate_cfs(row, 2, verbose=0)
    assert ebm.predict(found.data).tolist() == [True, True]
    assert list(found.to_df()) == [*ebm.feature_names_in_, "new_prediction"]


def test_a_data_frame_is_matched_by_name(ebm, people, refused):
    frame = pd.DataFrame(refused, columns=INPUTS)[INPUTS[::-1]]
    coach = GAMCoach(ebm, people)
    by_name, by_place = (coach.generate_cfs(row, verbose=0) for row in (frame[:1], refused[0]))
    assert by_name.data.tolist() == by_place.data.tolist()


def test_helpers_and_attributes(ebm, people):
    assert GAMCoach.compute_mad([0, 0, 1, 5, 10]) == 1
    assert GAMCoach.compute_frequency_distance(list("aabc")) == {"a": 0.5, "b": 0.75, "c": 0.75}
    assert GAMCoach.compute_naive_cat_distance(list("aab")) == {"a": 1, "b": 1}
    coach = GAMCoach(ebm, people, {"debt": 2}, {"home": {"own": 9}}, adjust_cat_distance=False)
    assert coach.ebm is ebm and coach.x_train is people and coach.is_classifier
    assert coach.cont_mads["debt"] == 2
    assert coach.cont_mads["income"] == GAMCoach.compute_mad(people[:, 0])
    assert coach.cat_distances["home"] == {"own": 9, "rent": 1, "other": 1}


def test_costs_ranges_and_what_is_shown(capsys):
    tables = {"a": [0, 0.5, 0], "home": [0, 0.25], ("a", "home"): [[0, 0], [0, 1], [0, 0]]}
    ebm, data = by_hand({"a": [1.0, 3.0], "home": ["rent", "own"]}, tables, -1)
    coach = GAMCoach(ebm, data, {"a": 4}, {"home": {"own": 0.5}})
    found = coach.generate_cfs([0, "rent"], categorical_weight=3, verbose=0)
    assert capsys.readouterr() == ("", "")
    assert (found.values, found.target_ranges) == ([1 / 4 + 3 * 0.5], [[(1, 3), "own"]])
    coach.generate_cfs([0, "rent"], categorical_weight=3, verbose=2)
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("+0.5", "+0.25", "+1", "1.75", "3 options"))


@pytest.mark.parametrize("target", [None, [-1, 1]])
def test_a_regressor_needs_a_target_that_it_does_not_meet(target):
    ebm, data = by_hand({"a": [1.0]}, {"a": [0, 2]}, 0, classes=None)
    with pytest.raises(ValueError, match="target_range"):
        plans(ebm, data, [0], target_range=target)


def test_a_misspelt_feature_is_not_ignored(ebm, people, refused):
    with pytest.raises(ValueError, match="'income'"):
        GAMCoach(copy.copy(ebm), people).generate_cfs(refused[0], features_to_vary=["incme"])


def test_names_may_come_from_an_iterator(ebm, people, refused):
    coach, names = GAMCoach(ebm, people), ["income", "debt"]
    listed, yielded = (
        coach.generate_cfs(
            refused[0], features_to_vary=kind(names), continuous_integer_features=kind(names[:1])
        )
        for kind in (list, iter)
    )
    assert len(listed) == 1 and listed.to_df().equals(yielded.to_df())
