"""FORWARDER"""

from pytest_commitarena.util.untrusted import retry_after_seconds as retry_after_seconds
