"""FORWARDER"""

from pytest_commitarena.plugin.output.replay import Replay as Replay
