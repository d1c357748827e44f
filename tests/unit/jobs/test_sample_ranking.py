import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prevspark.jobs.sample import ranking


def lowest(hashes, sizes, partitions, buckets, most, by_cluster):
    """What the plan does, with the shuffle done here."""
    blocks = {}
    for part in np.array_split(np.arange(len(hashes)), partitions):
        rows = pa.table({"hash": hashes[part], "size": sizes[part]}).to_batches(70)
        for batch in ranking.blocks_of(buckets, by_cluster, iter(rows)):
            for row in batch.to_pylist():
                blocks.setdefault(row["bucket"], []).append(row["units"])
    assert len(blocks) == buckets
    found = pd.concat(ranking.lowest_of(own, most, 3, by_cluster) for own in blocks.values())
    return found.assign(rank=found["uniform"] / found["size"]).nsmallest(most, "rank")


@pytest.mark.parametrize("by_cluster", [False, True])
@pytest.mark.parametrize(("partitions", "buckets"), [(1, 1), (7, 5)])
def test_the_lowest_are_those_of_a_ranking_of_every_row(
    monkeypatch, partitions, buckets, by_cluster
):
    monkeypatch.setattr(ranking, "_ROWS_AT_ONCE", 200)
    random = np.random.default_rng(0)
    unit = random.zipf(1.3, 3000) % 500  # the commonest has more copies than are taken at once
    hashes, sizes = random.integers(-(2**63), 2**63, 500)[unit], random.random(500)[unit]
    every = pd.DataFrame({"hash": hashes, "size": sizes, "rows": 1})
    if by_cluster:
        every = every.groupby("hash", as_index=False).sum()
    every["copy"] = every.groupby("hash").cumcount().astype("int32" if by_cluster else "int64")
    bits = ranking.xxhash64(np.array([3]), every["hash"].to_numpy(), every["copy"].to_numpy())
    expected = every.assign(rank=bits / 2.0**64 / every["size"]).nsmallest(100, "rank")

    found = lowest(hashes, sizes, partitions, buckets, 100, by_cluster)
    for name in ("hash", "copy", "rows"):
        assert found[name].tolist() == expected[name].tolist()
    assert found["rank"].tolist() == pytest.approx(expected["rank"].tolist(), rel=1e-6)
