# Databricks notebook source
# MAGIC %md
# MAGIC # Explore the results
# MAGIC Shows a workspace's stages, instances, runs, scores and flaws, and writes its report.

# COMMAND ----------

from plurule_spark.api import PluRule

dbutils.widgets.text("workspace", "/Volumes/main/default/plurule/workspace")

widget = dbutils.widgets.get
project = PluRule(widget("workspace"), spark=spark)

# COMMAND ----------

print(project.status())

# COMMAND ----------

display(project.table("instances").where("drop_reason IS NULL"))

# COMMAND ----------

display(project.table("runs"))

# COMMAND ----------

display(project.table("metrics"))

# COMMAND ----------

print(project.audit())

# COMMAND ----------

print(project.report())
