"""Nodes that are trained together: when they are chosen, who joins, and what each kind of model learns."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from covey.site import Bundle
from covey.training import kinds, nodes, replay_for, replay_of, together
from covey.training.blocks import runs
from covey.training.kinds import Examples
from covey.training.preparation import prepare
from covey.training.summed import SUMMED, Team, branched
from tests.training import shared_noise
from tests.training.sites import blobs, make, states

LABELS = states(900, 3)
INSIDE, OUTSIDE = shared_noise.readings(LABELS)

pytestmark = pytest.mark.usefixtures("quick_cloud")


@pytest.fixture
def quick_nodes(monkeypatch):
    """A node by itself tries one kind of model, though the site pins none."""
    monkeypatch.setattr(nodes, "SEARCH", [each for each in kinds.SEARCH if each[0].kind == "gaussian"])


def accuracy(bundle, replay, policy, rows=slice(None)):
    weights = [node.weight for node in bundle.nodes_for(policy)]
    total = np.einsum("tnk,n->tk", replay.evidence_for(policy).astype(float), weights)
    return (total.argmin(axis=1) == replay.labels)[rows].mean()


def test_where_only_the_sum_can_tell_they_are_far_ahead_of_nodes_trained_alone(tmp_path_factory):
    site = shared_noise.trained(tmp_path_factory.getbasetemp())
    bundle = Bundle.load(site.bundle)
    replay = replay_for(bundle, site.data)
    assert accuracy(bundle, replay, "tally") > 0.9
    assert accuracy(bundle, replay, "alone") < 0.7
    report = bundle.manifest.training
    assert report["together"]["kind"] != "separate"
    assert report["together"]["accuracy"] > 0.9 > 0.7 > report["nodes"]["inside"]["accuracy"]


@pytest.mark.usefixtures("quick_nodes")
def test_a_strong_nuisance_is_cancelled_even_if_a_byte_cannot_hold_all_of_it():
    inside, outside = shared_noise.readings(LABELS, deviation=10)
    made = make({"inside": inside, "outside": outside}, LABELS, test_share=0.2)
    bundle = made.train().bundle
    assert accuracy(bundle, replay_of(bundle, made.test), "tally") > 0.75  # alone, 45% is the best possible


@pytest.mark.usefixtures("quick_nodes")
def test_other_nodes_keep_their_models_and_the_rest_learn_around_them():
    weak = {name: blobs(LABELS, 1, seed) for seed, name in enumerate(["some", "pinned", "own"], 1)}
    made = make(
        {
            "some": weak["some"],
            "inside": INSIDE,
            "pinned": weak["pinned"],
            "outside": OUTSIDE,
            "own": weak["own"],
        },
        LABELS,
        some={"classes": ["k0", "k2"]},
        pinned={"kind": "gaussian"},
    )
    own = LogisticRegression().fit(weak["own"][:540], made.rounds.labels[:540])
    bundle = made.train(estimators={"own": own}).bundle
    alone, summed = bundle.nodes_for("alone"), bundle.nodes_for("tally")
    assert [a.name for a, b in zip(alone, summed, strict=True) if a == b] == ["some", "pinned", "own"]
    replay = replay_of(bundle, made.test)
    np.testing.assert_array_equal(replay.evidence_for("tally")[:, ::2], replay.evidence[:, ::2])
    assert accuracy(bundle, replay, "tally") > 0.9 > 0.85 > accuracy(bundle, replay, "alone")


@pytest.mark.usefixtures("quick_nodes")
def test_one_free_node_has_none_to_train_with():
    bundle = make({"inside": INSIDE, "outside": OUTSIDE}, LABELS, outside={"kind": "gaussian"}).train().bundle
    assert bundle.manifest.training["together"]["kind"] == "separate"
    assert bundle.nodes_for("tally") == bundle.nodes_for("alone")
    assert [name for name in bundle.files if name.startswith("summed")] == []


@pytest.mark.usefixtures("quick_nodes")
def test_they_are_not_chosen_where_they_do_far_worse(monkeypatch):
    """Only the spread tells the states apart. Gaussians see that, and one unit for each node cannot."""
    monkeypatch.setattr(together, "SUMMED", [branched(1)])
    spread = 5.0 ** LABELS[:, None]
    made = make({name: spread * blobs(LABELS, 0, seed) for seed, name in enumerate("ab")}, LABELS)
    bundle = made.train().bundle
    assert bundle.manifest.training["together"]["kind"] == "separate"
    assert accuracy(bundle, replay_of(bundle, made.test), "tally") > 0.85


@pytest.mark.parametrize(("hold", "is_clear"), [(50, False), (2, True)])
def test_a_rival_of_the_first_kind_must_win_by_more_where_the_state_seldom_changes(
    monkeypatch, hold, is_clear
):
    """Each rival's held-out loss is a sixth lower. That can be luck on 3 changes of state, but not on 99."""
    first, second = branched(2), branched(3)
    monkeypatch.setattr(together, "SUMMED", [first, second])
    labels = states(200, 2, hold)
    made = make({name: blobs(labels, 1.5, seed) for seed, name in enumerate("ab")}, labels, test_share=0)
    data, nothing = prepare(made.site, made.rounds, {}, 0), np.zeros((200, 2))
    task = together.TeamTask(dict(enumerate(data.tasks)), nothing, data.prior, 0)
    usual = together.validate(task, 0)
    lower = usual.loss * 5 / 6

    rival = usual._replace(recipe=1, loss=lower)
    assert together.choose(task, [usual, rival], nothing).recipe == (second if is_clear else first)
    # Always right by the same lead, which the sum may scale by up to 1.3.
    apart = -np.log(np.expm1(lower)) / 1.3 * np.eye(2)[labels]
    assert together.network_loss(apart, labels, data.prior) == pytest.approx(lower, rel=0.01)
    assert (together.choose(task, [usual], apart) is None) == is_clear


@pytest.mark.parametrize(("names", "is_clear"), [("ab", True), ("abcdef", False)])
def test_nodes_trained_alone_must_win_by_more_where_they_are_many(monkeypatch, names, is_clear):
    """They halve the loss in four stretches of a state. Six weights can do that by fitting, but not two."""
    monkeypatch.setattr(together, "SUMMED", [branched(2)])
    labels = states(200, 2, 50)
    made = make({name: blobs(labels, 0.5, seed) for seed, name in enumerate(names)}, labels, test_share=0)
    data = prepare(made.site, made.rounds, {}, 0)
    task = together.TeamTask(dict(enumerate(data.tasks)), np.zeros((200, 2)), data.prior, 0)
    usual = together.validate(task, 0)
    apart = -np.log(np.expm1(usual.loss / 2)) / 1.3 * np.eye(2)[labels]
    assert (together.choose(task, [usual], apart) is None) == is_clear


@pytest.mark.usefixtures("quick_nodes")
def test_a_node_that_is_often_absent_helps_when_it_is_there_and_adds_nothing_when_not():
    absent = np.arange(len(LABELS)) % 7 < 3
    third = np.where(absent[:, None], np.nan, 50 + blobs(LABELS, 2))
    made = make({"inside": INSIDE, "outside": OUTSIDE, "third": third}, LABELS)
    trained = made.train()
    replay, away = replay_of(trained.bundle, made.test), absent[540:]
    assert not replay.evidence_for("tally")[away, 2].any()
    assert not trained.held_out.evidence_for("tally")[absent[:540], 2].any()
    assert accuracy(trained.bundle, replay, "tally", away) > 0.9
    assert accuracy(trained.bundle, replay, "tally", ~away) > 0.9
    assert (replay.evidence_for("tally")[~away, 2].argmin(axis=1) == replay.labels[~away]).mean() > 0.7


@pytest.mark.parametrize("recipe", SUMMED, ids=lambda recipe: f"{recipe.kind} {recipe.size}")
def test_each_kind_learns_to_take_back_what_the_fixed_nodes_overstate(recipe):
    """The fixed nodes say with 3 nats that the state is the first node's coin, which means nothing."""
    labels = states(1200, 2)
    coin = np.random.default_rng(0).integers(2, size=len(labels))
    features = [np.column_stack([2.0 * coin - 1, blobs(labels, 0, 1)]), blobs(labels, 2, 2)]
    inputs = [np.round(20 * own).clip(-128, 127) for own in features]
    samples = [Examples(own, own, own.astype(np.int8), labels) for own in inputs]
    fixed = 3.0 * np.eye(2)[coin]
    numbers, present = runs(labels[:800], np.zeros(800, bool)), np.ones((800, 2), bool)
    team = Team([own[:800].astype(np.int8) for own in inputs], present, labels[:800], numbers, fixed[:800])
    models = recipe.fit(team, np.random.default_rng(0))
    first, second = (model.outputs(each)[800:] for model, each in zip(models, samples, strict=True))
    for_the_coin = (first[:, 1] - first[:, 0]) * (2 * coin[800:] - 1)
    assert -4 < for_the_coin.mean() < -1  # the noise that they are trained with blurs the coin
    assert ((fixed[800:] + first + second).argmax(axis=1) == labels[800:]).mean() > 0.83  # 92% at best


@pytest.mark.slow
def test_the_same_seed_gives_the_same_bundle_with_any_number_of_workers(monkeypatch):
    monkeypatch.undo()  # a worker would not see the shorter lists
    labels = LABELS[:240]
    made = make({"inside": INSIDE[:240], "outside": OUTSIDE[:240]}, labels, test_share=0)
    one, two = (made.train(workers=workers).bundle for workers in (1, 2))
    assert one.manifest.summed
    assert one.files == two.files
