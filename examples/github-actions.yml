# Save as .github/workflows/commitarena.yml. Each week it mines new commits and makes the missing attempts. On a pull
# request that changes the set-up for agents, it compares that with the base branch's.
name: commitarena
on:
  schedule:
    - cron: "0 4 * * 1,4" # GitHub deletes a cache that is not used for seven days.
  workflow_dispatch:
  pull_request:
    paths: ["**/AGENTS.md", "**/CLAUDE.md", ".agents/**", ".claude/**", ".codex/**", ".mcp.json"]
permissions:
  contents: read
concurrency: commitarena-${{ github.ref }}
jobs:
  arena:
    if: ${{ !github.event.pull_request.head.repo.fork }} # A fork gets no key.
    runs-on: ubuntu-latest
    timeout-minutes: 150
    env:
      COMMITARENA_CACHE: ~/.cache/commitarena
      FLAGS: --models mistral/mistral-small-2603 --agent-files . --tasks arena/tasks.json --out arena/run --max-cost 5 -n 4
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Mining needs the whole history.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v4
        with:
          path: |
            arena
            ~/.cache/commitarena
          key: commitarena-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: commitarena-
      - run: pip install "git+https://git.example.com/OWNER/pytest-commitarena.git" # Put its real URL here. It is not on PyPI.
      - if: ${{ github.event_name != 'pull_request' }}
        run: commitarena update $FLAGS --max-tasks 30 --min-pass-rate 0.3
        timeout-minutes: 120
        env:
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
      - if: ${{ github.event_name == 'pull_request' }}
        run: commitarena compare $FLAGS --base "origin/$GITHUB_BASE_REF" --gate
        timeout-minutes: 120
        env:
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
      - uses: actions/cache/save@v4
        if: ${{ always() }} # What was paid for is kept, also when a gate fails.
        with:
          path: |
            arena
            ~/.cache/commitarena
          key: commitarena-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: commitarena
          path: arena
