"""Rewrite the tables of verdicts.md from the published claims.csv: python docs/make_verdicts.py"""

from pathlib import Path

import pandas as pd

from rsvae.report.reproduction.paper import CLAIM_KINDS, verdict_counts

PAGE = Path(__file__).with_name("verdicts.md")
CLAIMS = PAGE.parents[1] / "results/reference/tables/claims.csv"
MARKER = "<!-- make_verdicts.py writes the rest of this page. -->\n"


def page() -> str:
    """Return the page's hand-written start, followed by a table for each kind of claim."""
    claims = pd.read_csv(CLAIMS, dtype=str, keep_default_na=False)
    lines = [PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER.rstrip()]
    for kind, rows in claims.groupby("kind", sort=False):
        lines += ["", f"## {CLAIM_KINDS[str(kind)]}", ""]
        lines += [f"Of these {len(rows)}, {verdict_counts(rows.verdict)}.", ""]
        lines += ["| Claim | Published | Ours | Verdict | Note |", "|---|---|---|---|---|"]
        lines += (f"| {' | '.join(row)} |" for row in rows.drop(columns="kind").to_numpy())
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
