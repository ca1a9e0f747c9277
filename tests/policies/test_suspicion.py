"""What the gateway makes of the rows that it holds, in rounds whose right reading is plain."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.decide.decider import Decider
from covey.decide.tally.agreement import REVIEWS, Agreement, reviewed
from covey.decide.tally.suspicion import Suspicion
from covey.decide.tally.usual import Comparison
from tests.policies.made_up import confidence_model, scripted, sure_of, using

EXPECTED = {"healthy": 900, "wrong": -400}


def compared(*rows):
    comparison = Comparison(confidence_model(len(rows), 3)["usual"], 3)
    comparison.take(dict(enumerate(map(bytes, rows))))
    return comparison


def test_a_nodes_view_is_set_against_that_of_all_the_others():
    odds = np.exp([0, -3, -3])  # one row speaks against a class by three nats at most
    own, others = compared(sure_of(1), sure_of(0), sure_of(0), [0, 0, 0]).views()[0]
    assert own == pytest.approx(1024 * np.roll(odds, 1) / odds.sum(), abs=2)
    assert others == pytest.approx(1024 * odds**2 / (odds**2).sum(), abs=2)
    assert compared(sure_of(1)).views() == {}


@given(st.integers(0, 2**32), st.sampled_from([2, 5, 64]))
def test_the_mismatch_is_a_rows_variance_about_its_usual_one_beyond_that_in_training(seed, classes):
    random = np.random.default_rng(seed)
    usual, row = (
        random.integers(0, 256, (classes, classes), np.uint8),
        random.integers(0, 256, classes, np.uint8),
    )
    spread = int(random.integers(16, 20_000))
    comparison = Comparison([{"rows": usual.tobytes().hex(), "spread": spread}], classes)
    comparison.take({0: row.tobytes()})
    expected = min(np.var(row.astype(int) - usual[1]) / spread - 1, 4)
    assert comparison.mismatch(1) / 64 == pytest.approx(expected, abs=0.05)


@given(st.integers(0, 2**32), st.sampled_from([2, 5, 64]))
def test_the_agreement_of_views_that_favour_no_class_on_the_whole_is_their_correlation(seed, classes):
    random = np.random.default_rng(seed)
    # Every class has the same turns, so there is no mean to take off.
    turns = np.tile(np.arange(classes), REVIEWS // classes)
    others = np.where(random.random(len(turns)) < 0.5, turns, -1)
    others[others < 0] = random.permutation(turns[others < 0])
    views = np.eye(classes, dtype=int)[[turns, others]] * 1024
    agreement = Agreement(classes)
    for own, theirs in views.swapaxes(0, 1).tolist():
        agreement.review((own, theirs))
    assert agreement.value / 1024 == pytest.approx(np.corrcoef(views.reshape(2, -1))[0, 1], abs=0.05)


def after(by_state, reviews=4 * REVIEWS, suspects=(), expected=EXPECTED):
    """Each state lists the class that each node sees. Returns who is named and cleared, and the chances."""
    nodes = len(by_state[0])
    suspicion, agreements = Suspicion([expected] * nodes), [Agreement(3) for _ in range(nodes)]
    for review in range(reviews):
        seen = by_state[review % len(by_state)]
        views = compared(*map(sure_of, seen)).views()
        named, cleared = suspicion.review(reviewed(agreements, views), suspects)
    return named, cleared, [chance / 1024 for chance in suspicion.chances.values()]


HEALTHY = [[0, 0, 0, 0], [1, 1, 1, 1], [2, 2, 2, 2]]
FIRST_WRONG = [[1, 0, 0, 0], [2, 1, 1, 1], [0, 2, 2, 2]]


@pytest.mark.parametrize(
    ("by_state", "chances", "named"),
    [
        pytest.param(HEALTHY, [0, 0, 0, 0], [], id="all are healthy"),
        pytest.param(FIRST_WRONG, [1, 0, 0, 0], [0], id="one is wrong"),
        pytest.param(HEALTHY[:2] + FIRST_WRONG[2:], [0, 0, 0, 0], [], id="it misreads one class"),
        pytest.param(FIRST_WRONG[:1], [1, 0, 0, 0], [], id="only one class was seen"),
        pytest.param(FIRST_WRONG[:1] * 5 + HEALTHY[1:2], [1, 0, 0, 0], [], id="it misreads the usual class"),
        pytest.param([[1, 0], [2, 1], [0, 2]], [0.5, 0.5], [], id="one word against another"),
        pytest.param([[1, 2, 0], [2, 0, 1], [0, 1, 2]], [1 / 3] * 3, [], id="the whole site has changed"),
    ],
)
def test_who_is_likely_to_be_wrong_and_who_is_named(by_state, chances, named):
    found = after(by_state)
    assert (found[0], found[2]) == (named, pytest.approx(chances, abs=0.02))


def test_a_node_is_doubted_before_it_is_named():
    named, _, chances = after(FIRST_WRONG, reviews=REVIEWS // 2)
    assert not named
    assert chances[0] > 0.9


def test_a_node_that_never_agreed_much_is_not_named_for_it():
    assert after(FIRST_WRONG, expected={"healthy": -300, "wrong": -300})[0] == []


def test_after_a_restart_a_suspect_is_doubted_at_once_and_cleared_only_by_lasting_agreement():
    _, cleared, chances = after(HEALTHY, reviews=3, suspects=[0])
    assert (cleared, chances[0] > 0.9) == ([], True)
    assert after(HEALTHY, reviews=REVIEWS, suspects=[0])[1] == [0]
    assert after(FIRST_WRONG, suspects=[0])[1] == []


def confidences(heard_in, rounds, **model):
    """Of a site with a heartbeat of 60, whose two nodes say the same in these rounds."""
    network = scripted([[sure_of(0)] * 2])[0]
    decider, found = Decider(using(network, confidence_model=confidence_model(2, 3) | model)), []
    for number in range(rounds):
        decider.begin(number)
        for node in range(2) if number in heard_in else ():
            decider.roster.heard(node)
            decider.observer.hear(0, node, bytes([0, *sure_of(0)]))
        found.append(decider.end_round()[1])
    return found


def test_a_higher_mismatch_makes_a_verdict_unsure_and_then_unknown():
    def confidence(sure, most):  # each row is at three times the ordinary distance, a mismatch of 256 in all
        usual = [{"rows": bytes([0, 60, 96, *sure_of(1), *sure_of(2)]).hex(), "spread": 96}] * 2
        return confidences([0], 1, usual=usual, mismatch_sure=sure, mismatch_max=most)[0]

    assert [confidence(300, 400), confidence(200, 400), confidence(100, 200)] == [1000, 896, 0]
    assert confidence(200, None) == 1000


def test_a_silence_longer_than_any_before_lowers_the_confidence_towards_a_guess():
    found = confidences([0], 73, quiet_rounds=12)
    assert set(found[:13]) == {1000}
    assert found[42] == pytest.approx((1000 + 1024 / 3) / 2, abs=1)
    assert found[72] == 0


def test_a_silence_that_the_nodes_ended_is_usual_from_then_on_but_not_one_that_they_missed_a_heartbeat_in():
    assert set(confidences([0, 60], 120, quiet_rounds=12)[60:]) == {1000}
    assert confidences([0, 100], 143, quiet_rounds=12)[-1] < 700


@pytest.mark.parametrize(
    "broken",
    [
        {"usual": [{"rows": "00" * 8, "spread": 9}] * 2},
        {"mismatch_sure": None},
        {"mismatch_max": []},
        {"if_wrong": []},
        {"agreements": [1, 2]},
    ],
    ids=lambda broken: next(iter(broken)),
)
def test_a_model_for_other_nodes_is_refused(broken):
    with pytest.raises(ValueError, match="confidence_model"):
        confidences([], 1, **broken)
