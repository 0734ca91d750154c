"""Arctic Shift's API: records by id, rules, and whole communities between two dates."""
