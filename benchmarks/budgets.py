"""Tally, planned within the link cost of each baseline."""

from benchmarks._plans import Scored, opened, play, sites, tables, title_of, with_policy
from covey.api.training import fit
from covey.plan import Goal, plan

HEADER = ("Data", "Baseline", "Held out: baseline", "Held out: tally", "Test: baseline", "Test: tally")
RIVALS = ("cloud", "cloud-nth", "hybrid", "alone", "on-change")


def budgets(path):
    trained = fit(*opened(path), workers=1)
    scored, rows = Scored(path, trained.bundle), []
    for name in RIVALS:
        rival = scored.report["expected"][name]
        planned = plan(scored.network, trained.held_out, Goal(budget=rival["link_cost"]), ["tally"])
        expected = [
            f"{100 * each['accuracy']:.1f} / {each['link_cost']:.2f}"
            for each in (rival, planned.expected["tally"])
        ]
        theirs = play(with_policy(scored.network, scored.policies, name), scored.test)
        ours = play(with_policy(scored.network, planned.policies, "tally"), scored.test)
        rows.append([scored.name, title_of(name), *expected, scored.cell(theirs), scored.cell(ours)])
    return [("budgets", row) for row in rows]


def measure(folders):
    return tables({"budgets": HEADER}, budgets, [(path,) for path in sites(folders)])
