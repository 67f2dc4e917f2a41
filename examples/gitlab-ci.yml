# Add to .gitlab-ci.yml, and give it a pipeline schedule. Set MISTRAL_API_KEY as a masked variable. For merge requests to
# reuse the base's attempts, turn off "Use separate caches for protected branches".
.commitarena:
  image: python:3.12
  resource_group: commitarena
  services:
    - docker:dind
  variables:
    GIT_DEPTH: "0" # Mining needs the whole history.
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
    COMMITARENA_CACHE: $CI_PROJECT_DIR/.commitarena-cache
    FLAGS: --models mistral/mistral-small-2603 --agent-files . --tasks arena/tasks.json --out arena/run --max-cost 5 -n 4
  cache:
    key: commitarena
    when: always # What was paid for is kept, also when a gate fails.
    paths: [arena, .commitarena-cache]
  before_script:
    - pip install "git+https://git.example.com/OWNER/pytest-commitarena.git" # Put its real URL here. It is not on PyPI.
    - printf 'arena\n.commitarena-cache\n' >> .git/info/exclude
  artifacts:
    when: always
    paths: [arena]

commitarena-update:
  extends: .commitarena
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - commitarena update $FLAGS --max-tasks 30 --min-pass-rate 0.3

commitarena-compare:
  extends: .commitarena
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ["**/AGENTS.md", "**/CLAUDE.md", ".agents/**/*", ".claude/**/*", ".codex/**/*", ".mcp.json"]
  script:
    - commitarena compare $FLAGS --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --gate
