import fcntl

import pytest

import prevspark
from prevspark.engine.session import QUICK_START, start_local
from prevspark.simulate.reviews import simulate_reviews
from tests.engines import ON_SAIL


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if ON_SAIL:
        yield (session := prevspark.get_session())
        session.stop()
        return
    warehouse = tmp_path_factory.mktemp("warehouse")
    settings = {
        "spark.master": "local[2]",
        "spark.sql.warehouse.dir": str(warehouse),
        "spark.sql.shuffle.partitions": "3",
        "spark.driver.maxResultSize": "8m",  # nothing large may come to the driver
        "spark.driver.extraJavaOptions": QUICK_START,
    }
    with open(__file__) as one_at_a_time:  # two first starts would download the same jars
        fcntl.flock(one_at_a_time, fcntl.LOCK_EX)
        session = start_local(settings)
    yield session
    session.stop()


@pytest.fixture
def setting(spark):
    """Call it to change a Spark setting for one test."""
    before = {}

    def change(key, value):
        before.setdefault(key, spark.conf.get(key, None))
        spark.conf.set(key, value)

    yield change
    for key, value in before.items():
        spark.conf.unset(key) if value is None else spark.conf.set(key, value)


@pytest.fixture(params=["true", "false"], ids=["ansi", "no-ansi"])
def either_ansi_mode(request, setting):
    setting("spark.sql.ansi.enabled", request.param)


@pytest.fixture(scope="session")
def reviews():
    """Simulated reviews in pandas. The first 600 are the labelled set of `model`."""
    return simulate_reviews(groups=6, mean_size=500, seed=0)


@pytest.fixture(scope="session")
def documents(spark, reviews, tmp_path_factory):
    """The other reviews, as a DataFrame."""
    path = tmp_path_factory.mktemp("documents") / "reviews.parquet"
    reviews[600:].to_parquet(path, index=False)
    return spark.read.parquet(str(path))


@pytest.fixture(scope="session")
def model(spark, reviews):
    labelled = spark.createDataFrame(reviews[:600])
    return prevspark.fit(
        labelled, text="text", label="label", positive="positive", group="hotel", classifier="mnb"
    )
