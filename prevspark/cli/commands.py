"""The commands, and the flags that each takes. What one does is its function in `runs`."""

from prevspark.cli import flags, mistakes
from prevspark.cli.options import Command

_ROWS, _LABELS, _RESULT = "Your rows and judge", "Your labels", "The result"

# The headings under which --help ends, for the flags of these that a command does not show first.
SHARED_FLAGS = {
    "More about the labels": (flags.INCLUSION, flags.CLUSTER, flags.CLASSES, *flags.OF_LABELLERS),
    "More about the scores": flags.OF_SCORES,
    "From text or embeddings": (
        flags.MODEL,
        flags.TEXT,
        flags.EMBEDDING,
        flags.ENCODER,
        flags.ENCODER_PREFIX,
        flags.ALLOW_PICKLE,
    ),
    "Reading and running": (*flags.OF_INPUT, *flags.OF_PERIOD, flags.ENGINE),
}

# In the order of `prevspark --help`.
COMMANDS = (
    Command(
        "estimate",
        "What is the share or the mean? Is it above a limit?",
        "Estimate each group's share of each class, or its mean, with an interval. The input is "
        "documents, or counts that an earlier run stored with --counts-output.",
        [
            *flags.OF_INPUT,
            *flags.OF_MODEL,
            *flags.OF_AUDIT,
            *flags.OF_LABELLERS,
            flags.OUTCOME,
            flags.GROUP,
            flags.LIMIT,
            flags.FAIL_ON_ALERTS.with_help("end in an error if a row is above --limit"),
            flags.METHOD,
            flags.LEVELS,
            flags.WEIGHT,
            flags.TARGET,
            flags.ROLLUP,
            flags.SHIFT,
            flags.INTERVAL,
            flags.BETA_PRIOR,
            flags.CURVE,
            *flags.OF_PERIOD,
            flags.OUTPUT,
            flags.COUNTS_OUTPUT,
        ],
        {_ROWS: "input score", _LABELS: "label audit", _RESULT: "group outcome limit output"},
        "prevspark estimate --input answers.csv --score judge --label human \\\n"
        "  --group system --output out/shares",
        mistakes.of_estimate,
    ),
    Command(
        "sample",
        "Which rows should we label, and how many?",
        "Draw the rows whose labels would narrow the interval most, each with its probability of "
        "being drawn.",
        [
            *flags.OF_INPUT,
            *(flag for flag in flags.OF_MODEL if flag is not flags.TRAIN_PRIOR),
            flags.AUDIT.with_help("an earlier audit of these rows, to top up"),
            flags.GROUP.with_help(
                "choose labels for each of these groups, rather than for the total"
            ),
            flags.WEIGHT,
            flags.OUTCOME,
            flags.SIZE,
            flags.WIDTH,
            flags.FORMULA.with_help("choose labels for this formula of regress"),
            flags.RECHECK,
            flags.FOR,
            flags.LABELLER.with_help("column of labellers in --audit"),
            flags.LEVEL,
            flags.LABEL_OF_SAMPLE.with_help("column for the labels, if not `label`"),
            flags.INCLUSION_OF_SAMPLE.with_help(
                "inclusion probabilities in --audit, if not in inclusion_probability"
            ),
            flags.KEEP.with_help("columns to write, if not all; estimate's are always kept"),
            flags.ITEM.with_help("the rows' id, which is then always written"),
            flags.CLUSTER.with_help("draw whole clusters of the rows that share this column"),
            flags.VOTE.with_help("with --item, in place of --score: the source's label or score"),
            flags.SEED,
            flags.CLASSES,
            *flags.OF_PERIOD,
            flags.OUTPUT,
        ],
        {
            _ROWS: "input score",
            "What to draw": "size width group audit",
            "The sheet to label": "item keep output",
        },
        "prevspark sample --input answers.csv --score judge --size 300 \\\n  --output to-label.csv",
        mistakes.of_sample,
    ),
    Command(
        "compare",
        "Which groups really differ, and how do they rank?",
        "Give the difference between each group, classifier or domain and all others, a reference, "
        "or the previous period.",
        [
            flags.INPUT.with_help("table that estimate or errors wrote", "TABLE"),
            flags.WHERE,
            flags.ENCODING,
            flags.REFERENCE,
            flags.PREVIOUS,
            flags.ALL_PAIRS,
            flags.ALONG,
            flags.ONLY,
            flags.FALSE_DISCOVERY.with_help("share of is_discovery that may be false"),
            flags.OUTPUT,
        ],
        {
            "The estimates": "input",
            "What to compare, one of": "all-pairs reference previous",
            _RESULT: "output",
        },
        "prevspark compare --input out/shares --all-pairs --output out/pairs",
        mistakes.of_compare,
    ),
    Command(
        "trend",
        "What changed over time, and when?",
        "Give each group's underlying rate at each time, and alerts of what changed. The input is "
        "documents, or the counts of all periods.",
        [
            *flags.OF_INPUT,
            *flags.OF_MODEL,
            flags.EARLIER_MODEL,
            flags.MORE_COUNTS,
            *flags.OF_AUDIT,
            *flags.OF_LABELLERS,
            flags.AUDIT_TIME,
            flags.OUTCOME,
            flags.GROUP,
            flags.TIME,
            flags.EVERY,
            flags.DATE_ORDER,
            flags.WEIGHT,
            flags.LEVEL,
            flags.FALSE_DISCOVERY,
            flags.SMALLEST_CHANGE,
            flags.OUTPUT,
            flags.ALERTS_OUTPUT,
            flags.CONTRIBUTIONS_OUTPUT,
            flags.FAIL_ON_ALERTS,
        ],
        {
            _ROWS: "input score time every",
            _LABELS: "label audit",
            _RESULT: "group output alerts-output",
        },
        "prevspark trend --input answers.csv --score judge --label human \\\n"
        "  --time day --every week --output out/trend --alerts-output out/alerts",
        mistakes.of_trend,
    ),
    Command(
        "errors",
        "How often is each judge wrong, and which is best?",
        "Estimate each classifier's error rate and which one is best, from how they agree and from "
        "any gold labels.",
        [
            *flags.OF_INPUT,
            flags.CLASSIFIERS,
            flags.ITEM,
            flags.SOURCE,
            flags.VOTE,
            flags.DOMAIN,
            flags.GROUP.with_help(
                "each value gets its own class shares in --prevalence-output, and the groups share "
                "their domain's gold labels: --group customer, for the share of bad answers by "
                "customer"
            ),
            flags.GOLD,
            flags.INCLUSION.with_help(
                "each gold label's probability of being drawn, if not in inclusion_probability"
            ),
            flags.ERROR_METHOD.with_help("estimators"),
            flags.LEVEL,
            flags.THRESHOLD,
            flags.SCORE_LEVELS,
            flags.POSITIVE.with_help("make the task this class against the rest"),
            flags.ABSTAIN,
            flags.CLASSES,
            flags.PREDICTED_BY_EACH.with_help(
                "each one's predicted label, if it gives a confidence"
            ),
            flags.SCORE_SCALE,
            flags.SCORE_CLASSES,
            flags.SUBSETS,
            flags.ITERATIONS,
            flags.SEED,
            flags.AUDIT.with_help("labelled items, such as sample drew"),
            flags.CLUSTER,
            *flags.OF_PERIOD,
            flags.OUTPUT,
            flags.BY_CLASS_OUTPUT,
            flags.AGREEMENT_OUTPUT,
            flags.LABELS_OUTPUT,
            flags.PREVALENCE_OUTPUT,
        ],
        {
            "Your rows and judges": "input classifiers",
            "Your labels, if any": "gold audit",
            _RESULT: "domain output by-class-output",
        },
        "prevspark errors --input answers.csv --classifiers judge,model,rules \\\n"
        "  --gold human --output out/errors",
        mistakes.of_errors,
    ),
    Command(
        "regress",
        "What goes with the label, other things being equal?",
        "Fit a linear or logistic regression on a column that only an audit's rows have. It holds "
        "however biased the judge is.",
        [
            *flags.OF_INPUT,
            flags.FORMULA.as_required(),
            flags.FAMILY,
            *(flag for flag in flags.OF_MODEL if flag is not flags.TRAIN_PRIOR),
            flags.OF_AUDIT[0].as_required(),
            flags.AUDIT,
            flags.INCLUSION,
            flags.ITEM.with_help("the rows' id, by which to find those of --audit in the input"),
            flags.CLUSTER.with_help("what rows share, such as an author, for clustered errors"),
            flags.CLASSES,
            flags.WEIGHT,
            flags.REGRESSION_METHOD,
            flags.LEVELS,
            flags.OUTPUT,
        ],
        {_ROWS: "input score", _LABELS: "label audit", _RESULT: "formula family positive output"},
        "prevspark regress --input answers.csv --score judge --label human \\\n"
        "  --formula 'human ~ length + C(system)' --family logit --positive bad",
        mistakes.of_regress,
    ),
    Command(
        "report",
        "How do I show a result to others?",
        "Write one self-contained HTML page for a table of results.",
        [
            flags.INPUT.with_help(
                "table that estimate, trend, compare, errors, regress or backtest wrote", "TABLE"
            ),
            flags.WHERE,
            flags.ENCODING,
            flags.TITLE,
            flags.OUTPUT_FILE.with_help("local HTML file; without it only the finding is printed"),
            flags.FAIL_ON_ALERTS,
        ],
        {"The table": "input where", "The page": "title output"},
        "prevspark report --input out/shares --output out/shares.html",
    ),
    Command(
        "export",
        "How do I get a result into a spreadsheet?",
        "Write a table as one CSV, xlsx or Parquet file with flat columns.",
        [
            flags.INPUT.with_help("table that another command wrote", "TABLE"),
            flags.WHERE,
            flags.ENCODING,
            flags.KEEP,
            flags.OUTPUT_FILE.with_help(
                "local file that ends in .csv, .xlsx or .parquet"
            ).as_required(),
            flags.OVERWRITE,
        ],
        {"The table": "input where", "The file": "keep output"},
        "prevspark export --input out/shares --output out/shares.xlsx",
    ),
    Command(
        "fit",
        "I have labelled texts and no judge. How do I get a classifier?",
        "Learn a classifier, or the quality of your own, from labelled documents.",
        [
            *flags.OF_INPUT,
            *flags.OF_TRAINING,
            flags.LABEL.as_required(),
            flags.OUTCOME.with_help("multi-label if each label is a list of tags"),
            flags.POSITIVE,
            flags.CLASSES,
            flags.GROUP.with_help("the rows' group columns; they make the intervals better"),
            flags.CLASSIFIER,
            flags.ALLOW_PICKLE,
            flags.HELD_OUT,
            flags.TRAIN_PRIOR,
            flags.DRAWN,
            flags.INCLUSION.with_help(
                "each row's probability of being chosen, in place of --drawn"
            ),
            flags.SEED,
            flags.MODEL.with_help(
                "where to save the model: a path, or models:/NAME@ALIAS"
            ).as_required(),
        ],
        {"Your labelled rows": "input text score label group drawn", _RESULT: "model"},
        "prevspark fit --input labelled.csv --text text --label label --model out/model",
        mistakes.of_training,
    ),
    Command(
        "score",
        "What does that classifier say of each document?",
        "Write each document's probability, log L+ and log L-.",
        [
            *flags.OF_INPUT,
            *flags.OF_MODEL,
            flags.KEEP.with_help("input columns to copy to the output, if not all"),
            *flags.OF_PERIOD,
            flags.OUTPUT,
        ],
        {"Your rows and model": "input model", _RESULT: "keep output"},
        "prevspark score --input all.csv --model out/model --keep id --output out/scores",
        mistakes.of_model,
    ),
    Command(
        "backtest",
        "How well do the methods work on my own labelled data?",
        "Measure each method's error and coverage on a corpus whose labels are all known. Every "
        "combination of the options that take lists is run.",
        [
            *flags.OF_INPUT,
            flags.LABEL.as_required(),
            flags.LABEL_THRESHOLD,
            flags.OUTCOME,
            *flags.OF_TRAINING,
            flags.GROUP.as_required(),
            flags.POSITIVE,
            flags.CLASSES,
            flags.BUILT_IN_CLASSIFIERS.with_help("classifier of the words"),
            flags.BACKTEST_METHOD,
            flags.PROTOCOL,
            flags.TRAIN_SIZE,
            flags.TRAIN_SHARE,
            flags.LEVELS,
            flags.REPEATS,
            flags.MIN_GROUP_SIZE,
            flags.TEST_GROUPS,
            flags.ARTIFICIAL_SHARES,
            flags.ARTIFICIAL_SIZE,
            flags.ARTIFICIAL_GROUPS,
            flags.AUDIT_SIZE,
            flags.SHIFT,
            flags.SEED,
            flags.OUTPUT,
            flags.SUMMARY_OUTPUT,
        ],
        {
            "Your labelled rows": "input score text label group",
            "What to test": "protocol method audit-size",
            _RESULT: "output",
        },
        "prevspark backtest --input labelled.csv --score judge --label human \\\n"
        "  --group system --protocol planned-audit --audit-size 200",
        mistakes.of_backtest,
    ),
    Command(
        "demo",
        "What does it all look like on synthetic data?",
        "Run both jobs on synthetic data, and print the estimates beside the truth.",
        [flags.OUTPUT_FOLDER.with_help("folder for the demo's files"), flags.SEED],
        {_RESULT: "output"},
        "prevspark demo",
    ),
)
