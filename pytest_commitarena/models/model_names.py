"""FORWARDER"""

from pytest_commitarena.models.cutoffs import is_floating_alias as is_floating_alias
from pytest_commitarena.models.cutoffs import normalize as normalize
