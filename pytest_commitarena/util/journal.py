"""FORWARDER"""

from pytest_commitarena.util.records import Journal as Journal
