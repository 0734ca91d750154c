# Databricks notebook source
# MAGIC %md
# MAGIC # Score a method of your own
# MAGIC A method is a function from a batch of questions to their answers. Edit this one, and run the cells again.
# MAGIC The workspace needs its text, so run the `hydrate` notebook first.

# COMMAND ----------

from plurule_spark.api import PluRule

dbutils.widgets.text("workspace", "/Volumes/main/default/plurule/workspace")
project = PluRule(dbutils.widgets.get("workspace"), spark=spark)

# COMMAND ----------


def rude_words(questions):
    for question in questions:
        comment = question.thread[-1].body.lower()
        is_rude = any(word in comment for word in ("idiot", "stupid", "moron", "fuck", "shit"))
        rules = [name for name in question.options.values() if "civil" in name.lower() or "respect" in name.lower()]
        yield rules[0] if is_rude and rules else "No rules broken"


run = project.evaluate(rude_words, name="rude-words", context="comment", split="val")

# COMMAND ----------

display(run.to_pandas())
