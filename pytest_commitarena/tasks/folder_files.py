"""FORWARDER"""

from pytest_commitarena.tasks.formats.folder_files import entries as entries
from pytest_commitarena.tasks.formats.folder_files import find_snapshot as find_snapshot
from pytest_commitarena.tasks.formats.folder_files import read_fix as read_fix
from pytest_commitarena.tasks.formats.folder_files import read_snapshot as read_snapshot
from pytest_commitarena.tasks.formats.folder_files import snapshot_hash as snapshot_hash
from pytest_commitarena.tasks.formats.folder_files import with_unix_scripts as with_unix_scripts
from pytest_commitarena.tasks.formats.folder_files import without_junk as without_junk
