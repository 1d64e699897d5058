"""The script that a worker process starts from."""

import sys
from pathlib import Path
from types import ModuleType


def main() -> None:
    # A stand-in for the top package lets us import a few of its modules without running its __init__.
    stand_in = sys.modules["wirework"] = ModuleType("wirework")
    stand_in.__path__ = [str(Path(__file__).parents[2])]
    from wirework.workers.child.serve import serve

    # Users' code that imports wirework gets the real one.
    for name in [name for name in sys.modules if name.partition(".")[0] == "wirework"]:
        del sys.modules[name]
    root, mark, lifeline = sys.argv[1:]
    del sys.argv[1:]
    serve(Path(root), mark, int(lifeline))


if __name__ == "__main__":
    main()
