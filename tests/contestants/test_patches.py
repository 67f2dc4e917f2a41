import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_commitarena.contestants.patches import apply
from pytest_commitarena.errors import PatchFailed
from pytest_commitarena.util.trees import LINK, File

OLD = "def f():\n    return 1\n\n\ndef g():\n    return 1\n"
NEW = OLD.replace("g():\n    return 1", "g():\n    return 2")
TREE = {"app/m.py": File(OLD.encode()), "link": File(b"/etc/passwd", LINK)}
HEAD = "--- a/app/m.py\n+++ b/app/m.py\n"
DIFF = f"{HEAD}@@ -4,3 +4,3 @@\n \n def g():\n-    return 1\n+    return 2\n"


def test_a_clean_diff_needs_no_repair():
    assert apply(f"diff --git a/app/m.py b/app/m.py\nindex 1..2 100644\n{DIFF}", TREE, "") == (
        {"app/m.py": File(NEW.encode())},
        [],
    )


@pytest.mark.parametrize(
    "reply",
    [
        f"Here:\n\n```diff\n{DIFF}```\n\n- It was wrong.\n",
        f"{DIFF}\n- It was wrong.\n+ Now it is right.\nThat is all.",
        f"<think>{DIFF.replace('2', '3')}</think>```\n{DIFF}```".replace("\n", "\r\n"),
        f"A draft:\n```diff\n{DIFF.replace('return 2', 'return 3')}```\nBetter:\n```diff\n{DIFF}```",
        f"{DIFF}- This fixes it.\n",
        DIFF.replace("-4,3 +4,3", "-40,9 +1,1"),
        DIFF.replace("@@ -4,3 +4,3 @@", "@@ ... @@"),
        DIFF.replace("a/app/", "").replace("b/app/", ""),
        f"```diff\n{DIFF}```".replace(" \n def", "\ndef"),
        f"{HEAD}@@ -6 +6 @@\n-    return 1  \n+    return 2",
    ],
)
def test_an_untidy_diff_applies_and_says_that_it_was_repaired(reply):
    changes, repairs = apply(reply, TREE, "app")
    assert changes == {"app/m.py": File(NEW.encode())}
    assert repairs


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("Return 2.", "no unified diff"),
        (DIFF.replace("def g", "def h"), "are not in app/m.py"),
        (f"{HEAD}@@\n-    return 1\n+    return 2\n", "in 2 places"),
        (DIFF.replace("m.py", "other.py"), "does not exist"),
        ("--- a/link\n+++ b/link\n@@ -0,0 +1 @@\n+x\n", "is a link"),
        *(
            (f"--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n", "outside")
            for path in ("b/../x", "/etc/x", "b/.git/config")
        ),
    ],
)
def test_an_unusable_diff_fails(reply, message):
    with pytest.raises(PatchFailed, match=message):
        apply(reply, TREE, "")


def test_a_diff_that_is_shown_twice_is_applied_once():
    block = f"```diff\n{HEAD}@@ -1 +1,2 @@\n def f():\n+    pass\n```\n"
    assert apply(f"{block}So, finally:\n{block}", TREE, "")[0]["app/m.py"].data.count(b"pass") == 1


def test_files_are_added_and_deleted_and_keep_their_bytes():
    tree = {"old": File(b"x\n"), "crlf": File(b"caf\xe9\r\nx\r\n")}
    reply = "--- a/old\n+++ /dev/null\n--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+y\n\\ No newline at end of file\n"
    reply += "--- a/crlf\n+++ b/crlf\n@@ -1,2 +1,2 @@\n café\n-x\n+é\n"
    assert apply(reply, tree, "")[0] == {"old": None, "new": File(b"y"), "crlf": File(b"caf\xe9\r\n\xe9\r\n")}


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", " a\n", "- a\n", "```\n", "@@\n"]), min_size=1, max_size=25)


@given(LINES, LINES, st.integers(0, 3))
def test_any_true_diff_gives_the_new_text(old, new, context):
    diff = "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context))
    if diff:
        assert apply(diff, {"f": File("".join(old).encode())}, "")[0] == {"f": File("".join(new).encode())}
