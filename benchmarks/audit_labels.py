"""How `audit` agrees with people's labels, with a cross-validation of its two thresholds.

TASKS is JSON Lines in SWE-bench's format. LABELS is a CSV with `instance_id`, `in_random_sample`, `false_negative`
(0 to 3, from SWE-bench Verified) and `solution_in_text` (from Agentless's study of SWE-bench Lite).
"""

import argparse
import csv
import json
import random
from itertools import product
from pathlib import Path

from measure import MINE_PRS, measure

from mine_prs.pipeline.vet.case import Case
from mine_prs.pipeline.vet.signs import signs
from mine_prs.pipeline.vet.welds import suspects

THRESHOLDS = list(product((1, 2, 3), (15, 20, 30, 40, 60, 10**9)))
"""Signs needed, and the size that counts as one."""


def rates(pairs: list[tuple[bool, bool]]) -> tuple[float, float, float]:
    """Precision, recall and false alarms, of (flagged, labelled) pairs."""
    hits, flagged, true = sum(map(all, pairs)), sum(a for a, _ in pairs), sum(b for _, b in pairs)
    return hits / max(flagged, 1), hits / max(true, 1), (flagged - hits) / max(len(pairs) - true, 1)


def show(name: str, pairs: list[tuple[bool, bool]]) -> None:
    print("{}: precision {:.0%}, recall {:.0%}, false alarms {:.1%}".format(name, *rates(pairs)))


def cross_validated(rows: list[tuple[dict[tuple[int, int], bool], bool]]) -> list[tuple[bool, bool]]:
    """Five folds, twenty times. Each takes the thresholds with the best recall at 90% precision on the other four."""
    pairs, shuffler = [], random.Random(0)
    for _ in range(20):
        shuffler.shuffle(rows)
        for fold in range(5):
            rest = [row for at, row in enumerate(rows) if at % 5 != fold]
            found = {it: rates([(flags[it], label) for flags, label in rest]) for it in THRESHOLDS}
            best = max((min(precision, 0.9), recall, it) for it, (precision, recall, _) in found.items())[2]
            pairs += [(flags[best], label) for flags, label in rows[fold::5]]
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("labels", type=Path)
    args = parser.parse_args()
    run = measure(*MINE_PRS, "audit", args.tasks, "--json")
    kinds = {row["instance_id"]: {flag["kind"] for flag in row["flags"]} for row in run.rows}
    labels = [row for row in csv.DictReader(args.labels.read_text().splitlines()) if row["instance_id"] in kinds]
    print(f"{len(kinds)} tasks in {run.cpu:.1f} CPU s")

    def welded(sample: str) -> dict[str, bool]:
        rated = (it for it in labels if it["false_negative"] and it["in_random_sample"] == sample)
        return {it["instance_id"]: int(it["false_negative"]) >= 2 for it in rated}

    for sample, name in (("1", "the random sample"), ("0", "the others")):
        pairs = [("welded" in kinds[task], label) for task, label in welded(sample).items()]
        show(f"welded, {name} ({len(pairs)})", pairs)
    texts = [it for it in labels if it["solution_in_text"] in ("Exact patch", "No solution")]
    pairs = [("leak" in kinds[it["instance_id"]], it["solution_in_text"] == "Exact patch") for it in texts]
    show(f"leak ({sum(label for _, label in pairs)} of {len(pairs)})", pairs)

    rows, sample = [], welded("1")
    for task in map(json.loads, args.tasks.read_text().splitlines()):
        if task["instance_id"] in sample:
            case = Case.of(task["problem_statement"], task["patch"], task["test_patch"])
            sure = bool(suspects(case))
            flags = {(least, large): sure or len(signs(case, large)) >= least for least, large in THRESHOLDS}
            rows.append((flags, sample[task["instance_id"]]))
    show("welded, cross-validated", cross_validated(rows))


if __name__ == "__main__":
    main()
