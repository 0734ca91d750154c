# Databricks notebook source
# MAGIC %md
# MAGIC # Build PluRule
# MAGIC Needs dedicated compute with the wheel and GraphFrames, as in `databricks.yml`. Running it again resumes.

# COMMAND ----------

from plurule_spark.api import PluRule

dbutils.widgets.text("workspace", "/Volumes/main/default/plurule/workspace")
dbutils.widgets.text("conf", "paper")
dbutils.widgets.text("dumps", "/Volumes/main/default/plurule/dumps")
dbutils.widgets.text("rules", "/Volumes/main/default/plurule/rules")
dbutils.widgets.text("subreddits", "")

widget = dbutils.widgets.get
project = PluRule(widget("workspace"), widget("conf"), spark=spark)

# COMMAND ----------

project.build(widget("dumps"), widget("rules"), widget("subreddits"))

# COMMAND ----------

print(project.status())
