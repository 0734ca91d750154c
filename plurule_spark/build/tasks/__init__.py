"""The parts of the stages that run inside Spark's Python workers. Nothing here imports pyspark."""
