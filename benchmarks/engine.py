"""CPU a node on a chain of trivial nodes, beside LangGraph, and as the chain grows."""

import sys

from harness import HERE, measure, peer_python, print_table, report_targets

LENGTHS = (100, 1_000, 10_000)

peer = measure(peer_python("langgraph", "langgraph==1.3.6"), HERE / "graphs/on_langgraph.py", 100)["cpu_us"]
own = {length: measure(sys.executable, HERE / "graphs/on_wirework.py", length)["cpu_us"] for length in LENGTHS}

rows = [["LangGraph", "100", f"{peer:.0f}", "1"]]
rows += [["Wirework", f"{length:,}", f"{cost:.1f}", f"{cost / peer:.3f}"] for length, cost in own.items()]
print_table(["Engine", "Nodes", "CPU µs a node", "Ratio to LangGraph"], rows)
report_targets(
    {
        "a chain of 100 costs at most a fifth of LangGraph's": own[100] <= peer / 5,
        "a node costs at most 1.5 times as much in a chain of 10,000": own[10_000] <= own[100] * 1.5,
    }
)
