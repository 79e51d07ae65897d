"""Tools for writing error grammars. Each `k2mdd grammar` command is a function here."""
