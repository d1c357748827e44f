"""The default classifier's log loss on new documents, calibrated on its out-of-fold scores.

    python -m benchmarks.log_loss CORPORA

It calls only what every release has, so an earlier one can be measured with PYTHONPATH.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from prevspark.classifiers.recipes import RECIPES
from prevspark.classifiers.training import train

TRAIN_SIZE, TEST_SIZE = 2_000, 8_000
# With the spaces taken out, these stand in for corpora in Thai and in Chinese.
AS_THAI = {ord("a") + at: 0x0E01 + at for at in range(26)} | {ord(" "): None}
AS_HAN = {0xAC00 + at: 0x4E00 + at for at in range(11_172)} | {ord(" "): None}
REWRITTEN = {
    "semeval_2class": {"in Thai letters": AS_THAI},
    "nsmc_korean": {"in Han characters": AS_HAN, "without spaces": {ord(" "): None}},
}


def tasks(corpora: Path, repeat: int) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    for corpus in sorted(corpora.glob("*.parquet")):
        rows = pd.read_parquet(corpus).drop_duplicates("text")
        rows = rows.sample(min(len(rows), TRAIN_SIZE + TEST_SIZE), random_state=repeat)
        texts, labels = rows["text"], rows["label"]
        commonest = labels == labels.mode()[0]
        yield corpus.stem, texts, commonest
        if labels.nunique() > 2:
            yield f"{corpus.stem}, all classes", texts, labels
        for name, letters in REWRITTEN.get(corpus.stem, {}).items():
            yield f"{corpus.stem}, {name}", texts.str.lower().str.translate(letters), commonest


def calibrated_log_loss(texts: pd.Series, names: pd.Series, seed: int) -> float:
    documents, labels = pa.array(texts, pa.large_string()), pd.factorize(names, sort=True)[0]
    trained = train(RECIPES["default"], documents[:TRAIN_SIZE], labels[:TRAIN_SIZE], seed)
    platt = LogisticRegression(max_iter=1_000).fit(trained.out_of_fold_scores, labels[:TRAIN_SIZE])
    found = platt.predict_proba(trained.scorer.scores(documents[TRAIN_SIZE:]))
    return log_loss(labels[TRAIN_SIZE:], found, labels=np.arange(labels.max() + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    for repeat in range(arguments.repeats):
        for name, texts, labels in tasks(arguments.corpora, repeat):
            started = time.perf_counter()
            loss = calibrated_log_loss(texts, labels, repeat)
            rows.append((name, loss, time.perf_counter() - started))
            print(repeat, *rows[-1], sep="\t", flush=True)
    found = pd.DataFrame(rows, columns=["task", "log loss", "seconds"])
    print(found.groupby("task").mean().round(4).to_string())


if __name__ == "__main__":
    main()
