# Databricks notebook source
# MAGIC %md
# MAGIC # Hydrate the released benchmark
# MAGIC Imports the authors' files and fills in their text and images. Give it a workspace of its own.

# COMMAND ----------

from plurule_spark.api import PluRule

dbutils.widgets.text("workspace", "/Volumes/main/default/plurule/workspace")
dbutils.widgets.text("conf", "paper")
dbutils.widgets.text("release", "hf://datasets/osome-iu/PluRule")
dbutils.widgets.text("dumps", "/Volumes/main/default/plurule/dumps")

widget = dbutils.widgets.get
project = PluRule(widget("workspace"), widget("conf"), spark=spark)

# COMMAND ----------

project.import_release(widget("release"))

# COMMAND ----------

project.hydrate(widget("dumps"), dry_run=True)

# COMMAND ----------

project.hydrate(widget("dumps"))
