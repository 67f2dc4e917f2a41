"""FORWARDER"""

from pytest_commitarena.mining.miner import Miner as MiningJob
from pytest_commitarena.mining.miner import MiningRequest as MiningRequest
from pytest_commitarena.mining.miner import open_miners as open_jobs

__all__ = ["MiningJob", "MiningRequest", "open_jobs"]
