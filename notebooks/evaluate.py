# Databricks notebook source
# MAGIC %md
# MAGIC # Score a model
# MAGIC For an `openai/` model, set `OPENAI_API_KEY` on the cluster from a secret. Running it again resumes.

# COMMAND ----------

from plurule_spark.api import PluRule

dbutils.widgets.text("workspace", "/Volumes/main/default/plurule/workspace")
dbutils.widgets.text("conf", "paper")
dbutils.widgets.text("model", "qwen3-vl-4b-instruct")
dbutils.widgets.text("context", "all")
dbutils.widgets.text("split", "test")

widget = dbutils.widgets.get
project = PluRule(widget("workspace"), widget("conf"), spark=spark)

# COMMAND ----------

estimate = project.evaluate(widget("model"), widget("context"), widget("split"), dry_run=True)

# COMMAND ----------

run = project.evaluate(widget("model"), widget("context"), widget("split"))

# COMMAND ----------

display(run.to_pandas())
