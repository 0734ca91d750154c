"""Starting Spark: a local session of our own, or the one that spark-submit set up."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from plurule_spark.errors import UserError
from plurule_spark.settings import Spark
from plurule_spark.spark.executors import gpu_discovery, watch_executors

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PACKAGES = ["io.delta:delta-spark_4.3_2.13:4.5.0", "io.graphframes:graphframes-spark4_2.13:0.12.3"]
S3_PACKAGE = "org.apache.hadoop:hadoop-aws:3.5.0"
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Our tables' logs are small, and the default starts 50 tasks each time that one is read.
    "spark.databricks.delta.snapshotPartitions": "1",
}
# These columns seldom repeat a value, and trying a dictionary on them is much of the work of writing them.
PLAIN_COLUMNS = {
    f"spark.hadoop.parquet.enable.dictionary#{name}": "false"
    for name in ("id", "parent_id", "author", "body", "created_utc")
}
# With any lower limit in bytes, Spark measures a batch anew after each row, which is an eighth of its work in a build.
ARROW_BATCHES = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "2000",
}
BYTES_PER_CORE = 3 << 30  # a decoder's 2 GiB window and its Python worker
INSTALL_JAVA = "install it with `sudo apt install openjdk-25-jre-headless` or `brew install openjdk@25`."
# Written by `plurule prepare`. Java ignores an archive that was made by another Java or Spark.
CLASS_ARCHIVE = Path(sys.prefix, "plurule-classes.jsa")
# With 25 times the default thresholds, the slow C2 compiler skips Spark's start-up code and still compiles hot loops.
JAVA_OPTIONS = (
    "-XX:+UseParallelGC -XX:Tier4InvocationThreshold=125000 -XX:Tier4MinInvocationThreshold=15000 "
    "-XX:Tier4CompileThreshold=375000 -XX:Tier4BackEdgeThreshold=1000000 "
    # Java would collect the whole heap several times on its way to these sizes.
    "-XX:MetaspaceSize=256m -Xms1g -Xmn256m "
    # Spark generates such methods for wide rows.
    "-XX:-DontCompileHugeMethods"
)
# On few rows, compiling a query and planning it again take longer than running it.
SMALL_DATA = {
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
}


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def check_java() -> None:
    """Refuse to go on without a Java that Spark can run on."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        where = f"JAVA_HOME ({home}) holds no Java" if home else "Java is missing"
        raise UserError(f"{where}, and Spark needs Java 25: {INSTALL_JAVA}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    if not re.search(r'version "25\b', banner):
        raise UserError(f"{java} is not Java 25, which the local session needs: {INSTALL_JAVA}")


def local_cores(settings: Spark) -> int:
    """The cores for a local session: `spark.cores`, or else as many as the CPUs and the memory allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    spare = psutil.virtual_memory().total - (int(settings.memory[:-1]) << 30)
    return settings.cores or max(1, min(cores, spare // BYTES_PER_CORE))


def local_options(settings: Spark, uses_s3: bool, record_to: Path | None) -> dict[str, str]:
    """The Spark options of a local session. With `record_to`, its JVM writes a class archive there on exit."""
    cores = local_cores(settings)
    java_options = [JAVA_OPTIONS]
    if sys.platform == "linux":
        java_options.append("-XX:+UseTransparentHugePages")  # joins reach all over their hash tables
    if settings.small_data:
        java_options.append("-XX:TieredStopAtLevel=1")
    if record_to:
        java_options.append(shlex.quote(f"-XX:ArchiveClassesAtExit={record_to}"))
    elif CLASS_ARCHIVE.exists():
        java_options.append(shlex.quote(f"-XX:SharedArchiveFile={CLASS_ARCHIVE}"))
    packages = [*PACKAGES, S3_PACKAGE] if uses_s3 else PACKAGES
    options = {
        "spark.master": f"local[{cores}]",
        "spark.jars.packages": ",".join(packages),
        "spark.driver.memory": settings.memory,
        "spark.driver.extraJavaOptions": " ".join(java_options),
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.catalogImplementation": "in-memory",
    }
    if settings.small_data:
        options |= SMALL_DATA | {"spark.sql.shuffle.partitions": str(settings.partitions or 1)}
    if uses_s3 and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        options["spark.hadoop.fs.s3a.endpoint"] = endpoint
        options["spark.hadoop.fs.s3a.endpoint.region"] = os.environ.get("AWS_REGION", "us-east-1")
        options["spark.hadoop.fs.s3a.path.style.access"] = "true"
    return options


@contextmanager
def output_to(log: str) -> Iterator[None]:
    """Send this process's output to the log. A JVM started meanwhile keeps writing there, Ivy's lines included."""
    os.makedirs(os.path.dirname(log), exist_ok=True)
    sys.stdout.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(log, "ab") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def start(settings: Spark, log: str, uses_s3: bool = False, record_to: Path | None = None) -> "SparkSession":
    """The active session, the one that spark-submit set up, or else a new local one."""
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    if active := SparkSession.getActiveSession():
        return active
    options = DELTA | PLAIN_COLUMNS | ARROW_BATCHES | {"spark.app.name": "plurule"}
    local_mode_options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(settings.partitions or 2 * local_cores(settings)),
        # By default four partitions become three, and one core of two then waits for the last.
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "4m",
    }
    if is_submitted():
        SparkContext._ensure_initialized()
        given = SparkConf()
        if (given.get("spark.master") or "local").startswith("local"):
            options |= local_mode_options
        if settings.partitions:
            options["spark.sql.shuffle.partitions"] = str(settings.partitions)
        unset = {key: value for key, value in options.items() if not given.contains(key)}
        spark = SparkSession.builder.config(map={**unset, **gpu_discovery(dict(given.getAll()))}).getOrCreate()
        if str(spark.sparkContext.master).startswith("spark://"):
            watch_executors(spark.sparkContext._jsc.sc())
        return spark
    check_java()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    try:
        with output_to(log):
            return SparkSession.builder.config(
                map={**options, **local_mode_options, **local_options(settings, uses_s3, record_to)}
            ).getOrCreate()
    except Exception as error:
        raise UserError(
            f"Spark did not start; see {log}. Its first start downloads Delta and GraphFrames, which needs a network."
        ) from error


@contextmanager
def recording_classes(settings: Spark, log: str, archive: Path) -> Iterator[None]:
    """Run the block with a local session, then end its JVM, which writes the classes that it loaded to `archive`."""
    spark = start(settings, log, record_to=archive)
    gateway: Any = spark.sparkContext._gateway
    yield
    spark.stop()
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait()


def check_has_context(spark: "SparkSession") -> None:
    """Refuse a session that has no SparkContext, which the tasks need."""
    try:
        _ = spark.sparkContext
    except Exception:
        raise UserError(
            "This compute cannot run GraphFrames or plurule's tasks, because it is serverless, shared or "
            "Spark Connect. On Databricks, use a cluster in dedicated access mode."
        ) from None


def check_has_graphframes(spark: "SparkSession") -> None:
    """Refuse, before any work, a session that the build would fail on hours later."""
    jvm: Any = spark.sparkContext._jvm
    try:
        jvm.Thread.currentThread().getContextClassLoader().loadClass("org.graphframes.GraphFramePythonAPI")
    except Exception:
        raise UserError(
            f"This cluster cannot run GraphFrames. Add the Maven package {PACKAGES[1]}: with --packages "
            "or a properties file under spark-submit, or as a cluster library on Databricks."
        ) from None


def as_pattern(address: str) -> str:
    """Escape an address that Spark is to read, as it takes it for a glob pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", address)


def spark_address(uri: str) -> str:
    """Convert a path or fsspec URI to the form that Spark needs, such as s3a:// for s3://."""
    if "://" in uri:
        return re.sub("^s3://", "s3a://", uri)
    if is_databricks() and uri.startswith(("/Volumes/", "/dbfs/")):
        return "dbfs:" + uri.removeprefix("/dbfs")
    return f"file:{uri}"
