"""Write a large run folder of made-up attempts, each with a trajectory and a change of its own."""

import dataclasses
import datetime
import json
import keyword
import random
from pathlib import Path

from tests.support.results import make_task, write_run

STEPS = 12
_WORDS = [*keyword.kwlist, *dir(list)]


def write(folder: Path, tasks: int, models: int) -> Path:
    """Models differ in skill and cost, a cutoff lies among the tasks, and an attempt's texts take about 8 kB."""
    chance, start = random.Random(0), datetime.datetime(2023, 1, 1, tzinfo=datetime.UTC)
    days = [start + datetime.timedelta(days=900 * number / tasks) for number in range(tasks)]
    made = [dataclasses.replace(make_task(number % 999), id=f"shop-{number:08x}") for number in range(tasks)]
    made = [dataclasses.replace(task, date=day, public_date=day) for task, day in zip(made, days, strict=True)]
    hardness = [chance.random() for _ in made]
    outcomes = {
        f"vendor/model-{rank}": "".join("-c"[one + chance.gauss(0, 0.15) < 0.75 - rank / 40] for one in hardness)
        for rank in range(models)
    }
    write_run(folder, outcomes, cutoff="2024-03-01", tasks=made, steps=STEPS, changed_lines=6, human_changed_lines=4)

    lines = [" ".join(chance.choices(_WORDS, k=6)) + f"_{number}" for number in range(5000)]
    (folder / "trajectories").mkdir()
    results = []
    for number, line in enumerate((folder / "results.jsonl").read_text().splitlines()):
        messages = [{"role": "system", "content": "Fix it."}, {"role": "user", "content": "It fails."}]
        for call in map(str, range(STEPS)):
            arguments = json.dumps({"command": f"grep -n '{chance.choice(lines)}' lib.py"})
            calls = [{"id": call, "function": {"name": "bash", "arguments": arguments}}]
            messages.append({"role": "assistant", "tool_calls": calls})
            messages.append({"role": "tool", "tool_call_id": call, "content": "\n".join(chance.choices(lines, k=12))})
        name, result = f"trajectories/{number}.json", json.loads(line)
        (folder / name).write_text(json.dumps({"messages": messages}))
        own = {"trajectory_file": name, "cost_usd": result["cost_usd"] * chance.lognormvariate(0, 0.5)}
        results.append(json.dumps(result | own))
    (folder / "results.jsonl").write_text("".join(f"{line}\n" for line in results))
    return folder
