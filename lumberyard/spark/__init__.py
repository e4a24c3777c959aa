"""Building and searching with Spark. Needs the `spark` extra here, and the same Lumberyard on every executor."""

from lumberyard.spark.jobs import accelerate, append, build, search_many
from lumberyard.spark.tasks import session

__all__ = ["accelerate", "append", "build", "search_many", "session"]
