# Try it for free:  commitarena run --config examples/commitarena.yaml --models builtin/gold,builtin/noop
tasks: tasks.json
max-cost: 2

models:
  - builtin/gold
  - builtin/noop

  - model: ollama/qwen3:4b
    cutoff: 2025-08-31
    params: {think: false}
    max-time: 1800

  - mistral/mistral-small-2603

  # Any server that speaks OpenAI's protocol.
  - model: openai/our-finetune
    alias: in-house
    api_base: http://localhost:8000/v1
    price: [0.2, 0.6]
    context_window: 32768
    max_calls: 4
