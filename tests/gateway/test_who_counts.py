"""What a published verdict says about the nodes behind it, and what outlasts a restart or a new bundle."""

import pytest

from covey.node.policies.tally import wire
from covey.site import Bundle, load_deployment
from tests.gateway.rig import ODD_NAME, Rig
from tests.policies.made_up import confidence_model

NAMES = ["first", ODD_NAME, "third"]
WATCHFUL = {"confidence_model": confidence_model(3, 3, 40)}


def write_bundle(small_site, folder, policy="tally", **settings):
    bundle = Bundle.load(small_site.bundle)
    site = bundle.site.model_copy(update={"policy": bundle.site.policy.model_copy(update={"name": policy})})
    bundle.replace(site=site, policies={policy: settings}).write(folder)
    return folder


@pytest.fixture
def rig(tmp_path, mosquitto, small_site):
    with Rig(write_bundle(small_site, tmp_path / "bundle", **WATCHFUL), tmp_path, mosquitto) as rig:
        yield rig.start()


def row(label, flags=wire.CHANGING):
    return bytes([flags, *(40 * (k != label) for k in range(3))])


def abstention(flags):
    return bytes([flags])


def play(rig, messages, quiet_rounds=0):
    for each in [messages] + [{}] * quiet_rounds:
        rig.play(each)
    return rig.last(rig.topics.verdict)


def restart(rig, *_):
    rig.gateway.close()
    rig.clock.boot = "second"
    rig.start()


def switch_bundles(rig, small_site, folder, settings=WATCHFUL):
    """As a push does, once the nodes hold the new one."""
    new = rig.gateway.swap(load_deployment(write_bundle(small_site, folder / "new", **settings, prior=128)))
    assert play(rig, {}, 1)["bundle"] == new


def make_a_suspect(rig):
    """In every state, the second node names another class."""
    for label in (1, 2, 0) * 5:
        verdict = play(rig, {0: row(label), 1: row((label + 1) % 3), 2: row(label)}, 35)
    assert verdict["suspects"] == [ODD_NAME]


def test_each_node_is_counted_or_has_its_reason(rig):
    verdict = play(rig, {})
    assert (verdict["label"], verdict["counted"], verdict["evidence_age_s"]) == (None, [], None)
    assert verdict["not_counted"] == dict.fromkeys(NAMES, "not heard yet")

    verdict = play(rig, {0: row(1), 1: abstention(wire.STUCK), 2: abstention(wire.NO_SAMPLE)})
    assert (verdict["label"], verdict["counted"], verdict["evidence_age_s"]) == ("=1+1", ["first"], 0)
    assert verdict["not_counted"] == {ODD_NAME: "frozen", "third": "no sample"}

    # A node that does not count makes the evidence no fresher.
    verdict = play(rig, {1: abstention(wire.STUCK)}, 2)
    assert (verdict["label"], verdict["evidence_age_s"]) == ("=1+1", 90)

    verdict = play(rig, {1: row(1), 2: row(1)})
    assert (verdict["counted"], verdict["not_counted"], verdict["evidence_age_s"]) == (NAMES, {}, 0)

    play(rig, {}, 40)
    verdict = play(rig, {2: row(2)}, 40)
    assert (verdict["label"], verdict["counted"], verdict["evidence_age_s"]) == (
        "{{ 7 * 7 }}",
        ["third"],
        1200,
    )
    assert verdict["not_counted"] == {"first": "silent", ODD_NAME: "silent"}


def test_no_node_counts_while_the_bridge_is_away(tmp_path, mosquitto, small_site, monkeypatch):
    class Bridge:
        away_since_ms = None
        start = close = transmit = staticmethod(lambda *_: None)

    monkeypatch.setattr("covey.gateway.service.SerialBridge", lambda *_: Bridge)
    with Rig(
        write_bundle(small_site, tmp_path / "bundle", **WATCHFUL), tmp_path, mosquitto, serial="tty"
    ) as rig:
        rig.start().begin()
        for node, message in enumerate([row(0), abstention(wire.STUCK), row(0)]):
            rig.send(rig.frame(node, message), rssi=None)
        rig.end()

        Bridge.away_since_ms = rig.clock.ms
        verdict = play(rig, {})
        assert (verdict["label"], verdict["confidence"], verdict["evidence_age_s"]) == (None, 0, None)
        assert (verdict["counted"], verdict["not_counted"]) == ([], dict.fromkeys(NAMES, "unreachable"))

        Bridge.away_since_ms = None
        verdict = play(rig, {})
        assert (verdict["label"], verdict["evidence_age_s"]) == ("<script>", 60)
        assert (verdict["counted"], verdict["not_counted"]) == (["first", "third"], {ODD_NAME: "frozen"})


@pytest.mark.parametrize("change", [restart, switch_bundles])
def test_a_frozen_node_stays_out_until_its_readings_change(rig, small_site, tmp_path, change):
    play(rig, {0: row(0), 1: abstention(wire.STUCK)})
    change(rig, small_site, tmp_path)
    # The node has started afresh too, and does not know yet that it is stuck.
    verdict = play(rig, {0: row(0), 1: bytes([0, 255, 255, 0])})
    assert (verdict["label"], verdict["not_counted"][ODD_NAME]) == ("<script>", "frozen")
    assert play(rig, {1: row(0)})["counted"] == ["first", ODD_NAME]

    restart(rig)
    assert play(rig, {1: row(0, flags=0)})["counted"] == [ODD_NAME]


@pytest.mark.parametrize("change", [restart, switch_bundles])
def test_a_suspect_stays_one_and_still_counts(rig, small_site, tmp_path, change):
    make_a_suspect(rig)
    change(rig, small_site, tmp_path)
    verdict = play(rig, dict.fromkeys(range(3), row(0)))
    assert (verdict["suspects"], verdict["counted"]) == ([ODD_NAME], NAMES)
    assert "suspect" in rig.last(rig.topics.node(ODD_NAME))["faults"]


def test_a_policy_that_could_never_clear_a_frozen_node_does_not_inherit_one(rig, small_site, tmp_path):
    play(rig, {1: abstention(wire.STUCK)})
    switch_bundles(rig, small_site, tmp_path, {"policy": "alone"})
    verdict = play(rig, {1: bytes([2])})
    assert (verdict["label"], verdict["counted"], verdict["suspects"]) == ("{{ 7 * 7 }}", [ODD_NAME], [])


def test_a_bundle_that_could_never_clear_a_suspect_does_not_keep_one(rig, small_site, tmp_path):
    make_a_suspect(rig)
    switch_bundles(rig, small_site, tmp_path, {})
    verdict = play(rig, dict.fromkeys(range(3), bytes([wire.CHANGING, 0, 40, 40])), 20)
    assert (verdict["counted"], verdict["suspects"]) == (NAMES, [])
