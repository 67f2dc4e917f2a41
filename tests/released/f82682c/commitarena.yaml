tasks: tasks.json
out: run
price: {openai/m: [1, 1], openai/idle: [1, 1]}
models:
  - {model: openai/m, alias: plain}
  - {model: openai/idle, alias: notes, context-file: notes.md, params: {top_p: 0.5}}
  - {model: openai/idle, alias: diff, harness: diff}
  - {model: openai/idle, alias: plugin, harness: asking}
  - model: openai/idle
    alias: command
    agent-command: >-
      python -c "import os, urllib.request as r;
      r.urlopen(os.environ['OPENAI_BASE_URL'] + '/chat/completions', b'{\"model\": \"idle\", \"messages\": []}').read()"
  - builtin/gold
