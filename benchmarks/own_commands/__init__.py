"""Hold a task against its repository's own commands, run plainly: the tests that pass, ten verdicts, and the time.

    python -m benchmarks.own_commands TASKS_FILE --install COMMAND [--build COMMAND]... --test COMMAND

The plain side is a checkout of the task with its human fix. `--install` runs in it once, with a network. The other
commands run there with no network, and with nothing of ours. All run in the repository's top folder, with this
machine's files in reach, so use only repositories that you trust. `plain.py` lists the tools whose tests it can count.

- tests: how many tests we require of a change, over how many `--test` says have passed.
- verdicts: the human fix with each of the ten edits of `edits.py`. The plain side accepts one if every command that
  succeeds with the human fix still does, and no fewer tests pass. Give no linter, as none decides a verdict of ours.
- time: a gold attempt, over the plain commands right after the fix is put into a warm checkout. They take turns.

The exit status is 1 if the counts differ by more than 2%, if a verdict differs, or if an attempt takes more than 1.5
times as long and more than a second longer.
"""
