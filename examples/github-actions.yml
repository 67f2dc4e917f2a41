# Save as .github/workflows/commitarena.yml. Each week it mines new commits and runs the models.
name: commitarena
on:
  schedule:
    - cron: "0 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  arena:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      COMMITARENA_CACHE: ~/.cache/commitarena
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Mining needs the whole history.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/commitarena
          key: commitarena-${{ github.run_id }}
          restore-keys: commitarena-
      - run: pip install "git+https://git.example.com/OWNER/pytest-commitarena.git" # Put its real URL here. It is not on PyPI.
      - run: commitarena mine . --max-tasks 30 --out arena/tasks.json
      - run: >-
          commitarena run --tasks arena/tasks.json --models mistral/mistral-small-2603
          --max-cost 5 --min-pass-rate 0.3 --out arena/run -n 4
        env:
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: commitarena-report
          path: arena/run
