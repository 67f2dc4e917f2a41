"""FORWARDER"""

from pytest_commitarena.environments.parsers import parse_json as parse_json
from pytest_commitarena.environments.parsers import parse_toml as parse_toml
from pytest_commitarena.environments.parsers import parse_yaml as parse_yaml
from pytest_commitarena.environments.parsers import tables as tables
from pytest_commitarena.util.untrusted import table as table
