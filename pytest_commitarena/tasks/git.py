"""FORWARDER"""

from pytest_commitarena.tasks.repos.git import GitFailed as GitFailed
from pytest_commitarena.tasks.repos.git import clone as clone
from pytest_commitarena.tasks.repos.git import git as git
from pytest_commitarena.tasks.repos.git import is_at_hand as is_at_hand
from pytest_commitarena.tasks.repos.git import is_url as is_url
from pytest_commitarena.tasks.repos.git import plain_url as plain_url
from pytest_commitarena.tasks.repos.git import public_url as public_url
