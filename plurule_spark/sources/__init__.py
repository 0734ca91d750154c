"""Where the data comes from: dumps, Reddit and rules files."""
