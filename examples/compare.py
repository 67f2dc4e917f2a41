"""Does a note on the project help? Run with:  python examples/compare.py MODEL"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_commitarena import Budget, ContextFile, load_tasks, run_task

tasks = load_tasks(Path(__file__).parent / "tasks.json")
budget = Budget(max_cost=0.5)
notes = ContextFile("Each module under shop/ stands alone. Run the tests with `python -m pytest -q`.")

for name, context in (("without notes", None), ("with notes", notes)):
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(run_task, task, sys.argv[1], budget=budget, context=context) for task in tasks]
    results = [future.result() for future in futures]
    print(f"{name}: {sum(r.passed for r in results)} of {sum(r.is_finished for r in results)} passed")
print(f"${budget.spent:.4f} spent")
