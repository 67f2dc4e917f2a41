"""Runs in mini-swe-agent's own environment: one task in Docker, against the scripted server."""

import sys

from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.litellm_model import LitellmModel

if __name__ == "__main__":
    url, image, prompt = sys.argv[1:]
    model = LitellmModel(
        model_name="openai/peer", model_kwargs={"api_base": url, "api_key": "none"}, cost_tracking="ignore_errors"
    )
    environment = DockerEnvironment(image=image, run_args=["--rm", "--network=none"])
    try:
        DefaultAgent(model, environment, system_template="Fix the bug.", instance_template="{{task}}").run(prompt)
    finally:
        environment.cleanup()
