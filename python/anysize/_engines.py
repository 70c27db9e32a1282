"""The list of engines.

Each name is a public subpackage, a module of commands in `_cli`, a demo in `_demo`, and a module
in the repository's `benchmarks/engines`.
"""

ENGINES = ("sparse", "dense", "ct", "xray", "spikes")
