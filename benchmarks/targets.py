"""What the planner reaches with default settings: accuracy, link cost, charge, and each fault."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from covey.api.training import fit
from covey.data import load_rounds, scores
from covey.data.replay import UNSEEN_CLASS
from covey.node import radio
from covey.node.policies.tally_wire import offloads
from covey.plan import Goal, plan
from covey.plan.excerpt import excerpt
from covey.plan.hybrid import learn_chances
from covey.plan.tally import NO_OFFLOAD, fitted
from covey.plan.trials import with_changes
from covey.reproduce.hybrid_rounds import play_hybrid
from covey.reproduce.scenarios import gaussian
from covey.sim import legality, rounds
from covey.sim.comparison import VARIANTS
from covey.sim.figures import figures_of
from covey.sim.fit import shortest_round_s
from covey.sim.simulator import simulate
from covey.site import load_site
from covey.training import replay_for, replay_of, train_models
from tests.policies import faults

SHOWN = ("tally", "tally-quiet", "cloud", "cloud-nth", "hybrid", "on-change", "alone")
HEADERS = {
    "targets": ("Data", *SHOWN),
    "airtime": ("Data", *SHOWN),
    "gaussians": ("Separation, classes, change", "tally", "hybrid", "Cost"),
    "charge": ("Data", "tally, SF9", "hybrid", "Ratio", "Not listening, SF10", "cloud", "Ratio"),
    "budgets": ("Data", "Baseline", "Held out: baseline", "tally", "Test: baseline", "tally"),
    "conditions": (
        "Data",
        "Unguarded",
        "30% loss",
        "Cloud gone (never)",
        "Named",
        "ECE, held out / test",
    ),
    "bad node": ("Data", "Absent", "Frozen", "Confidently wrong", "Senses another class", "Worst, any node"),
    "unknown": ("Left out", "Untrained: unknown", "Wrong at 0.9 or more", "Trained: right", "Unknown"),
    "time": ("Data", "Models, CPU s", "Plan, CPU s"),
}
UNGUARDED = {"watch": 0, "qualm": 0, "unknown": 0}
NO_FIT = "slots do not fit"
LEFT_OUT_EVERY = 5  # of the classes
RIVALS = ("cloud", "cloud-nth", "hybrid", "on-change", "alone")
CONFIDENT = 921
LAMBDA = 870  # the 0.85 of Nash et al.


def table(header, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def with_policy(network, policies, name):
    policy = VARIANTS[name][0] if name in VARIANTS else name
    return network | {"policy": policies[name] | {"name": policy}}


def play(network, replay, loss=0.0, cloud=True):
    """`rounds.play`, but on MicroPython where the cloud's answers can be known beforehand."""
    settings = network["policy"]
    name = settings["name"]
    asks = cloud and (name in ("cloud", "hybrid") or (name == "tally" and offloads(settings)))
    if asks and (loss or settings.get("doubt") or settings.get("shift")):
        return rounds.play(network, replay, loss=loss)
    answers = rounds.answers(network, replay) if asks else None
    return rounds.play_each(network, replay, [(settings, answers)], loss)[0]


class DataSet:
    def __init__(self, name, network, policies, report, test):
        self.network, self.policies, self.report, self.test = network, policies, report, test
        self.balanced = np.bincount(test.labels[test.labels >= 0]).max() > 0.8 * len(test)
        self.name = name + ", balanced" * bool(self.balanced)
        self.tally = with_policy(network, policies, "tally")

    def accuracy(self, played):
        return 100 * played.accuracy(self.test.labels, self.balanced)

    def cell(self, played):
        return f"{self.accuracy(played):.1f} / {played.link_cost(self.network):.2f}"

    def on_the_radio(self, name, replay, sf=None):
        """The figures of `covey simulate` with the duty cycle lifted, and a star if that mattered."""
        network = with_policy(self.network, self.policies, name)
        if sf:
            network["radio"] = radio.settings("EU868", sf)
            if network["policy"]["name"] == "tally":
                network["policy"] = fitted(network, network["policy"])
        if shortest_round_s(network) * 1000 > network["round_ms"]:
            return None
        outcome = simulate(legality.unlimited(network), replay)
        legal = max(legality.busiest_hour(outcome, network["radio"]["duty_permille"])) <= 1
        return figures_of(outcome, [str(i) for i in range(network["nodes"])]) | {"star": "" if legal else "*"}

    def targets(self, name, replay):
        """A row of accuracy and link cost, and one of airtime for each correct verdict."""
        costs, airtimes = [name], [name]
        for policy in SHOWN:
            if not (found := self.on_the_radio(policy, replay)):
                costs.append(NO_FIT)
                airtimes.append(NO_FIT)
                continue
            accuracy = found["balanced_accuracy" if self.balanced else "accuracy"]
            free = f" ({found['link_cost_votes_free']:.2f})" if policy == "hybrid" else ""
            costs.append(f"{100 * accuracy:.1f} / {found['link_cost']:.2f}{free}{found['star']}")
            nodes, bridge = (found[key] / found["accuracy"] for key in ("airtime_ms", "bridge_airtime_ms"))
            airtimes.append(f"{nodes:.1f} + {bridge:.1f}")
        return [("targets", costs), ("airtime", airtimes)]

    def conditions(self):
        clean = play(self.tally, self.test)
        no_cloud = "never offloads"
        if offloads(settings := self.tally["policy"]):
            local = settings | settings["without_cloud"] | NO_OFFLOAD
            never = play(self.network | {"policy": local}, self.test)
            no_cloud = f"{self.cell(play(self.tally, self.test, cloud=False))} ({self.cell(never)})"
        error = scores.calibration_error(clean.verdicts, clean.confidence, self.test.labels)
        return [
            self.name,
            self.cell(play(self.network | {"policy": settings | UNGUARDED}, self.test)),
            self.cell(play(self.tally, self.test, loss=0.3)),
            no_cloud,
            f"{100 * (clean.suspects > 0).mean():.1f}%",
            f"{self.report['expected']['tally']['calibration_error']:.3f} / {error:.3f}",
        ]

    def bad_node(self):
        """A node goes bad after a tenth of the rounds: the most trusted one, and each in turn."""
        start, kinds = len(self.test) // 10, (faults.absent, faults.frozen, faults.wrong, faults.misled)
        nodes = np.argsort(self.network["weights"], kind="stable")[::-1]
        runs = [[play(self.tally, fault(self.test, node, start)) for fault in kinds] for node in nodes]
        accuracy = np.array([[self.accuracy(played) for played in own] for own in runs])
        cells = [
            f"{found:.1f} ({(played.suspects[start:] > 0).mean():.0%})"
            for found, played in zip(accuracy[0, 1:], runs[0][1:], strict=True)
        ]
        worst = (accuracy[:, :1] - accuracy[:, 1:]).max()
        return [self.name, f"{accuracy[0, 0]:.1f}", *cells, f"{worst:.1f}"]

    def budgets(self, held_out):
        """Tally planned within each baseline's link cost."""
        rows = []
        for name in RIVALS:
            rival = self.report["expected"][name]
            planned = plan(self.network, held_out, Goal(budget=rival["link_cost"]), ["tally"])
            expected = [
                f"{100 * each['accuracy']:.1f} / {each['link_cost']:.2f}"
                for each in (rival, planned.expected["tally"])
            ]
            theirs = play(with_policy(self.network, self.policies, name), self.test)
            ours = play(with_policy(self.network, planned.policies, "tally"), self.test)
            rows.append([self.name, name, *expected, self.cell(theirs), self.cell(ours)])
        return rows

    def charge(self):
        replay = excerpt(self.test, 1000)

        cells = []
        for names, sf, spared in ((("tally", "hybrid"), 9, True), (("tally-quiet", "cloud"), 10, False)):
            runs = [self.on_the_radio(name, replay, sf) for name in names]
            spent = [run and run["charge_mc"] - spared * run["charge_parts_mc"]["sleep"] for run in runs]
            for run, charge in zip(runs, spent, strict=True):
                cells.append(f"{charge / self.network['nodes']:.1f}{run['star']}" if run else NO_FIT)
            cells.append(f"{spent[0] / spent[1]:.2f}" if all(runs) else "")
        return [self.name, *cells]


def gaussians(separation, classes, change):
    network, held_out = gaussian(8, classes, separation, change=change, rounds=3000, seed=1)
    test = gaussian(8, classes, separation, change=change, rounds=10_000, seed=2).replay
    tally = play(with_policy(network, plan(network, held_out, policies=["tally"]).policies, "tally"), test)
    hybrid = play_hybrid(network, test, learn_chances(network, held_out, LAMBDA))
    row = [
        f"{separation:g}, {classes}, {'2%' if change else 'every round'}",
        f"{100 * tally.accuracy(test.labels):.1f} / {tally.link_cost(network):.2f}",
        f"{100 * hybrid.accuracy:.1f} / {hybrid.cost:.1f}",
        f"1/{hybrid.cost / tally.link_cost(network):.1f}",
    ]
    return [("gaussians", row)]


def opened(path):
    return load_site(path), next(path.parent.glob("data.csv*"))


def as_is_and_joined(name, replay):
    """Where changes of state fall in gaps, every policy gets a free reset. So those rounds count twice."""
    joined = with_changes(replay)
    return [(name, replay)] + ([] if joined is replay else [(f"{name}, gaps ignored", joined)])


def cpu_s():
    return sum(os.times()[:4])


def data_set(path):
    site, data = opened(path)
    marks = {"start": cpu_s()}
    trained = fit(site, data, workers=1, progress=lambda stage: marks.setdefault(stage[:8], cpu_s()))
    bundle = trained.bundle
    seconds = (marks["Planning"] - marks["start"], cpu_s() - marks["Planning"])
    test = replay_for(bundle, data)
    each = DataSet(path.parent.name, bundle.network(), bundle.policies, bundle.manifest.plan, test)
    rows = [row for version in as_is_and_joined(each.name, test) for row in each.targets(*version)]
    rows += [("conditions", each.conditions()), ("bad node", each.bad_node()), ("charge", each.charge())]
    rows += [("budgets", row) for row in each.budgets(trained.held_out)]
    return [*rows, ("time", [path.parent.name, *(f"{part:.0f}" for part in seconds)])]


def unknown_states(path, first):
    """Trains without every fifth class, and looks at the verdicts in those classes' test rounds."""
    site, data = opened(path)
    every = load_rounds(site, data)
    if len(every.classes) < 3 * LEFT_OUT_EVERY:
        return []
    left_out = every.classes[first::LEFT_OUT_EVERY]
    seen = every.take(~np.isin(every.labels, left_out))
    seen = replace(seen, classes=tuple(k for k in seen.classes if k in set(seen.labels)))
    trained = train_models(site, seen, workers=1)
    network = trained.bundle.network()
    network = with_policy(network, plan(network, trained.held_out, policies=["tally"]).policies, "tally")
    test = replay_of(trained.bundle, every.take(every.split == "test"))
    rows = []
    for name, replay in as_is_and_joined(", ".join(left_out), test):
        played, novel = play(network, replay), replay.labels == UNSEEN_CLASS
        unknown = played.verdicts < 0
        sure = ~unknown & (played.confidence >= CONFIDENT)
        shares = (unknown[novel], sure[novel], (played.verdicts == replay.labels)[~novel], unknown[~novel])
        rows.append(("unknown", [name, *(f"{share.mean():.1%}" for share in shares)]))
    return rows


def measure(folders):
    paths = sorted(folders.data.glob("*/site.toml")) if folders.data else []
    jobs = [(data_set, path) for path in paths]
    jobs += [(unknown_states, path, first) for path in paths for first in range(LEFT_OUT_EVERY)]
    jobs += [(gaussians, s, k, change) for change in (None, 0.02) for s in (1, 2) for k in (2, 8)]
    # Forked, because a fresh process would run every benchmark again as it imports the main module.
    with ProcessPoolExecutor(len(paths) + os.cpu_count(), get_context("fork")) as pool:
        running = [pool.submit(*job) for job in jobs]
        for job in as_completed(running):
            # At once, so that one failure is seen early and does not lose the other jobs' rows.
            print(job.exception() or job.result(), file=sys.stderr)
    rows = [row for job in running for row in job.result()]
    tables = {title: [row for of, row in rows if of == title] for title in HEADERS}
    return "\n\n".join(
        f"### {title}\n\n{table(HEADERS[title], rows)}" for title, rows in tables.items() if rows
    )
