"""FORWARDER"""

from pytest_commitarena.languages.javascript.provision import NodeForInstallers as NodeForInstallers
