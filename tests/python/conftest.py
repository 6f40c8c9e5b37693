"""The Hypothesis profiles and the Spark session."""

import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

# The default profile runs a few fixed cases. `--hypothesis-profile=long` runs many random ones.
base_settings = settings(deadline=None, database=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", base_settings, max_examples=60, derandomize=True)
settings.register_profile("long", base_settings, max_examples=1500, derandomize=False)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark():
    """Start a local Spark session that listens only on the loopback interface."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.sql.shuffle.partitions": 2,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
            yield session
