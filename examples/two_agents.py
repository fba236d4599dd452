"""Two agents share what happened and keep their own facts.

python examples/two_agents.py FOLDER
"""

import sys

from memweave import MemoryConfig, SyncMemWeave


def main(folder: str) -> None:
    with SyncMemWeave(MemoryConfig(workspace_dir=folder)) as memory:
        memory.remember(
            "The checkout release was rolled back.", agent="builder", type="episodic", shared=True
        )
        memory.remember("My checkout release branch is fix/rounding.", agent="builder")
        memory.remember("Each checkout release needs a look at the rounding tests.", agent="reviewer")
        for agent in ("builder", "reviewer"):
            for hit in memory.search("checkout release", agent=agent):
                print(f"{agent} recalls ({'own' if hit.agent else 'shared'}): {hit.snippet}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "example_memory")
