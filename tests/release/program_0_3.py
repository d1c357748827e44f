"""A user's program, written against release 0.3.0. Do not edit it to make a test pass.

Under 0.3.0, `first_run` made tests/fixtures/release-0.3 from its tickets.csv and truth.csv. Paths
are relative to that folder. Its models/prefix.model is 0.2's encoder.model, saved with a prefix.
"""

import shlex

import pandas as pd

from prevspark.cli.main import main

TICKETS = "--input tickets.csv"
TAGS = "--label tags --outcome multi-label --group team --drawn random"
AUDITED = f"{TICKETS} --score p_late --audit sheet.csv --label label --positive late"
TABLES = {
    "tags": "estimate --input tables/counts --model models/tags.model --group team "
    "--method hierarchical,pcc",
    "decisions": f"estimate {AUDITED} --group team --limit 0.3 --method design,labels --rollup",
    "means": f"estimate {TICKETS} --score judge --label rating --outcome mean --group team "
    "--cluster customer --method design,labels",
    "pairs": "compare --input tables/means --all-pairs",
    "coefficients": f"regress {AUDITED} --formula 'label ~ team' --family logit "
    "--method design,labels",
    "trend": f"trend {AUDITED} --time day",
}


def command(line):
    main(shlex.split(line))


def first_run():
    command(f"fit --input truth.csv --text text {TAGS} --model models/tags.model")
    command(f"fit --input truth.csv --score p_late,p_rude {TAGS} --model models/tag_scores.model")
    command(
        f"estimate {TICKETS} --model models/tags.model --group team --counts-output tables/counts"
    )
    command(f"sample {TICKETS} --score p_late --positive late --size 90 --output sheet.csv")
    sheet, truth = pd.read_csv("sheet.csv", dtype=str), pd.read_csv("truth.csv", dtype=str)
    is_late = sheet["id"].isin(truth.loc[truth["tags"].str.contains("late"), "id"])
    sheet.assign(label=is_late.map({True: "late", False: "other"})).to_csv("sheet.csv", index=False)
    for name, line in TABLES.items():
        command(f"{line} --output tables/{name}")
