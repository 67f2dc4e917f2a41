from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import Edit, to_changes, to_edits
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.trees import EXECUTABLE, LINK, REGULAR, File

NAMES = st.sampled_from(
    ["a", "b", "A", "a b", "-x", '"', "\\", "é", "\udce9", "new\nline", "t\t", ".gitattributes", "git~1", " "]
)
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
TEXT = st.lists(st.sampled_from([b"x\n", b"x\r\n", b"\xe9", b"* text=auto\n", b"--- a\n", b"\n", b" \n", b"\r"])).map(
    b"".join
)
FILES = st.one_of(
    st.builds(File, st.one_of(TEXT, st.binary(max_size=40)), st.sampled_from([REGULAR, EXECUTABLE])),
    st.builds(File, st.sampled_from([b"a", b"../..", b"/etc/passwd", b"\xff"]), st.just(LINK)),
)
TREES = st.dictionaries(PATHS, FILES, max_size=6).map(
    lambda found: {path: file for path, file in found.items() if found.keys().isdisjoint(trees.parents(path))}
)


@settings(max_examples=35)
@given(TREES, TREES)
def test_any_tree_survives_compare_store_and_apply(before, after):
    changes = trees.compare(before, after)
    stored = records.loads(list[Edit], records.dumps(to_edits(changes)))
    assert trees.apply(before, to_changes(stored)) == after
    assert trees.apply(before, diffs.from_diff(before, diffs.to_diff(before, changes))) == after
    assert trees.unpack(trees.pack(after)) == after


@settings(max_examples=12)
@given(before=TREES, after=TREES)
def test_any_tree_survives_a_sandbox(backend, before, after):
    from pytest_commitarena.sandbox.base import Limits, Platform
    from pytest_commitarena.sandbox.interpreters import RUNNING

    with backend.start(Platform(RUNNING), None, Limits()) as sandbox:
        folder = f"{sandbox.root}/tree"
        sandbox.put(folder, after)
        listing = sandbox.compare(folder, before, [])
        changed = sandbox.get(folder, [path for path, _ in listing.changed], 1 << 20)
    assert trees.apply(before, {**dict.fromkeys(listing.deleted), **changed}) == after


def test_one_long_file_does_not_hide_another_in_the_display():
    shown = diffs.display({}, {"a": File(b"line\n" * 9000), "b": File(b"the fix\n"), "c": File(b"\0")}, 2000)
    assert len(shown) < 2300
    assert "+the fix" in shown
    assert "binary" in shown
