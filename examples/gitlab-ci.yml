# Add to .gitlab-ci.yml, and give it a pipeline schedule. Set MISTRAL_API_KEY as a masked variable.
commitarena:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  services:
    - docker:dind
  variables:
    GIT_DEPTH: "0" # Mining needs the whole history.
    DOCKER_HOST: tcp://docker:2376
    DOCKER_TLS_CERTDIR: /certs
    DOCKER_TLS_VERIFY: "1"
    DOCKER_CERT_PATH: /certs/client
    COMMITARENA_CACHE: $CI_PROJECT_DIR/.commitarena-cache
  cache:
    key: commitarena
    when: always
    paths: [.commitarena-cache]
  script:
    - pip install "git+https://git.example.com/OWNER/pytest-commitarena.git" # Put its real URL here. It is not on PyPI.
    - commitarena mine . --max-tasks 30 --out arena/tasks.json
    - >-
      commitarena run --tasks arena/tasks.json --models mistral/mistral-small-2603
      --max-cost 5 --min-pass-rate 0.3 --out arena/run -n 4 --junitxml arena/junit.xml
  artifacts:
    when: always
    paths: [arena/run]
    reports:
      junit: arena/junit.xml
