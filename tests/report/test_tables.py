"""The report's tables, and their files."""

import csv
import io

from plurule_spark.report.formats import Table, latex, markdown
from plurule_spark.storage.flat_files import csv_bytes

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $\\input{x} & 5%'


def test_text_stays_text_in_the_tables():
    table = Table("t", "T", ["name", "n"], [["=1+1", -2], [MARKUP + "|\n", 1000]])
    assert next(csv.reader(io.StringIO(csv_bytes(table.rows).decode("utf-8-sig")))) == ["'=1+1", "-2"]
    assert r"\$\textbackslash{}input\{x\} \& 5\%\textbar{} & 1,000 \\" in latex(table)
    assert r"\</script\>\<img" in markdown(table) and r"5%\| | 1,000 |" in markdown(table)
