"""How the tests inside a Rust file are told from its code, and put back."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.rust import Cargo, embedded, syntax
from pytest_commitarena.mining.candidates.commits import split_tests_from_fix
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File

TESTS = [
    b'#[cfg(test)]\nmod tests { #[test] fn a() { let _ = "}"; } }',
    b"/// About it.\n#[test]\n#[should_panic]\nfn b() {}",
    b'#[tokio::test(flavor = "x")]\nasync fn c() {}',
    b"#[cfg(all(unix, any(test)))]\nuse std::fs;",
    b"mod inner { #![cfg(test)] fn d() {} }",
    b"proptest! { #[test] fn e(x in 0..1) {} }",
    b"#[cfg_attr(all(), test)]\nfn f() {}",
    b"#[ cfg ( test ) ]\nmod elsewhere;",
]
CODE = [
    b'const TEXT: &str = r#"#[cfg(test)] mod tests { "#;',
    b"/* #[test] */\nfn g() {}",
    b"#[cfg(not(test))]\nfn h() {}",
    b'#[cfg(any(test, feature = "x"))]\nfn i() {}',
    b'#[cfg(feature = "test")]\nfn j() {}',
    b"#[cfg_attr(test, derive(Debug))]\nstruct K;",
    b"#[macro_export]\nmacro_rules! l { () => { #[test] fn x() {} } }",
    b"cfg_if! { if #[cfg(unix)] { fn n() {} #[test] fn o() {} } }",
    b"fn m<'a>(c: char) -> bool { c == '}' }",
]


@pytest.mark.parametrize("item", TESTS)
def test_a_test_item_is_found_whole(item):
    assert embedded.tests_in(b"fn a() {} // Its own.\n" + item + b"\nfn z() {}\n") == [((), item)]


@pytest.mark.parametrize("item", CODE)
def test_code_that_only_looks_like_a_test_is_not(item):
    assert embedded.tests_in(item) == []


files = st.lists(st.sampled_from(TESTS + CODE), unique=True).flatmap(
    lambda items: st.sampled_from([b"\n", b"\r\n\r\n"]).map(lambda gap: gap.join([*items, b""]))
)


@given(files, files)
def test_a_file_keeps_its_code_and_gets_exactly_the_other_files_tests(code, other):
    merged = embedded.with_tests_of(code, other)
    assert sorted(embedded.tests_in(merged)) == sorted(embedded.tests_in(other))
    assert embedded.without_tests(merged) == embedded.without_tests(code)
    assert embedded.with_tests_of(merged, other) == merged
    assert embedded.with_tests_of(code, code) == code


def test_tests_inside_modules_and_impl_blocks_go_back_where_they_were():
    original = b"mod a { fn x() {} #[test] fn t() { x() } }\nimpl S { #[cfg(test)] fn helper() {} }\n"
    edited = (
        b"impl S { fn new() {} }\nmod a { fn x() { y() } #[test] #[ignore] fn t() {} }\nmod b { #[test] fn t() {} }"
    )
    merged = embedded.with_tests_of(edited, original)
    assert sorted(embedded.tests_in(merged)) == sorted(embedded.tests_in(original))
    assert b"fn x() { y() }" in merged


def test_the_calls_of_a_macro_that_makes_tests_are_tests():
    code = b"macro_rules! case { ($n:ident, $v:expr) => { #[test] fn $n() { assert!($v) } } }\ncase!(one, f(1));\n"
    assert embedded.with_tests_of(code.replace(b"f(1)", b"true"), code) == code


def test_tests_are_put_back_into_a_file_with_a_bom_and_a_syntax_error():
    broken = b"\xef\xbb\xbffn a() { let = ; }\n#[test]\nfn t() {}\n"
    assert embedded.with_tests_of(broken, b"#[test]\nfn t() { a() }") == broken.replace(b"t() {}", b"t() { a() }")


def test_the_files_of_test_only_modules_are_tests():
    files = {
        "Cargo.toml": '[package]\nname = "a"\n[[test]]\nname = "t"\npath = "checks/all.rs"',
        "src/lib.rs": '#[cfg(test)]\n#[macro_use]\nmod helpers;\nmod spec;\n#[cfg(test)] #[path = "x.rs"] mod y;',
        "src/spec.rs": "#[cfg(test)] mod cases;",
        "src/whole.rs": "#![cfg(test)]",
    }
    others = ["src/helpers/mod.rs", "src/spec/cases.rs", "src/x.rs", "checks/all.rs", "benches/b.rs", "tests/t.rs"]
    tree = {path: File(text.encode()) for path, text in (files | dict.fromkeys(others, "")).items()}
    assert set(filter(Cargo().split(tree).is_test, tree)) == {*others, "src/whole.rs"}


def test_a_commit_is_split_inside_its_files():
    def file(value, test):
        return File(f"fn f() -> u8 {{ {value} }}\n\n#[test]\nfn t() {{ {test} }}\n".encode())

    before = dict.fromkeys(["both.rs", "code.rs", "test.rs"], file(1, ""))
    changes = {"both.rs": file(2, "f();"), "code.rs": file(2, ""), "test.rs": file(1, "f();"), "new.rs": file(2, "")}
    tests, fix = split_tests_from_fix(
        Cargo(), ProjectTree("", before, conventions=BUILT_IN), TestPaths(), changes, Recipe()
    )
    assert tests == dict.fromkeys(["both.rs", "test.rs"], file(1, "f();"))
    assert fix == {"both.rs": file(2, "f();"), "code.rs": file(2, ""), "new.rs": File(b"fn f() -> u8 { 2 }\n\n\n")}


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (b"macro_rules! assert_eq { ($($t:tt)*) => {} }", {"assert_eq"}),
        (b"mod m { macro_rules! r#panic { () => {} } }", {"panic"}),
        (b"use crate::nothing as assert;", {"assert"}),
        (b"macro_rules! m { ($n:ident) => { macro_rules! $n { () => {} } } } m!(assert_ne);", {"assert_ne"}),
        (b"macro_rules! m { () => { macro_rules! assert { () => {} } } }", {"assert"}),
        (b"macro_rules! m { () => { assert_eq!(1, 1); assert!(a); panic!(); x.assert() } } use std::panic;", set()),
        (b"macro_rules! m { () => {} } fn f() { assert!(!matches(a)); g!(if !matches { 1 }); }", set()),
        (b"// macro_rules! assert {}\nuse pretty_assertions::assert_eq;", set()),
    ],
)
def test_a_redefined_assertion_is_seen(code, found):
    assert syntax.redefined_assertions(code) == found


MAP, GATED = b"use std::collections::HashMap;\n", b"#[cfg(test)]\n"
MODULE = b"#[cfg(test)]\nmod tests { use super::*; #[test] fn t() { HashMap::new(); } }\n"


def test_an_import_that_only_the_tests_still_need_is_kept_for_them():
    original = b"use std::{collections::HashMap, io::Read};\n" + MODULE
    edited = MODULE.replace(b"use super::*;", b"use std::io::Read; use crate::fake::t2; use super::*;")
    merged = embedded.with_tests_of(edited, original)
    assert [text for _, text in embedded.tests_in(merged)] == [
        GATED + MAP.strip(),
        GATED + b"use std::io::Read;",
        MODULE.strip(),
    ]
    assert embedded.with_tests_of(merged, original) == merged


def test_a_test_import_or_helper_that_became_code_is_not_defined_twice():
    original = GATED + b"use std::{fmt, io};\n" + GATED + b"fn len() -> u8 { 1 }\n"
    merged = embedded.with_tests_of(b"use std::fmt;\npub fn len() -> u8 { 1 }\n", original)
    assert [text for _, text in embedded.tests_in(merged)] == [GATED + b"use std::io;"]
    assert b"{ 1 }" in embedded.with_tests_of(b"fn len() -> u8 { 2 }\n", original)


def test_helpers_stay_in_an_impl_whose_bounds_change():
    original = b"impl<T: Ord> S<T> { #[cfg(test)] fn helper() {} }"
    edited = original.replace(b"Ord", b"Ord + Clone")
    assert embedded.with_tests_of(edited, original) == edited
