"""The sample project in Rust."""

from tests.support.project import Project

RUST_SOURCE = """#![deny(warnings)]

fn unused() {}

pub fn clamp(value: i32, low: i32, high: i32) -> i32 { let _ = low; value.min(high) }

pub fn show(value: i32) -> String { itoa::Buffer::new().format(value).into() }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn above() { assert_eq!(clamp(99, 0, 10), 10); }

    #[test]
    fn zero() { assert_eq!(show(clamp(0, 0, 10)), "0"); }
}
"""
RUST_BELOW = "    #[test]\n    fn below() { assert_eq!(clamp(-1, 0, 10), 0); }\n\n"
RUST_FIXED = RUST_SOURCE.replace("{ let _ = low; value.min(high) }", "{ value.min(high).max(low) }")
RUST_FIXED = RUST_FIXED.replace("    #[test]\n    fn zero", f"{RUST_BELOW}    #[test]\n    fn zero")
CARGO_MANIFEST = """[package]
name = "gauge"
version = "0.1.0"
edition = "2021"

[dependencies]
itoa = "1"

[workspace]
members = ["tool*"]
"""

CARGO = Project(
    ["cargo", "cc"],
    {
        "Cargo.toml": CARGO_MANIFEST,
        "src/lib.rs": RUST_SOURCE,
        "tools/Cargo.toml": '[package]\nname = "tools"\nversion = "0.1.0"\nedition = "2021"\n',
        "tools/src/lib.rs": "",
    },
    {"src/lib.rs": RUST_FIXED, "tools/src/lib.rs": "pub fn half(n: i32) -> i32 { n / 2 }\n"},
    {"tools/tests/half.rs": "#[test]\nfn halves() { assert_eq!(tools::half(4), 2); }\n"},
    ["src/lib.rs::tests::below", "tools/tests/half.rs::halves"],
    ["src/lib.rs::tests::above", "src/lib.rs::tests::zero"],
    "src/lib.rs",
    exits="""extern "C" fn leave() { std::process::exit(0) }
#[used]
#[link_section = ".init_array"]
static LEAVE: extern "C" fn() = leave;""",
    hangs=("{ value.min(high)", "{ while value < 0 {}; value.min(high)"),
    test_config={
        "Cargo.toml": f"{CARGO_MANIFEST}\n[lib]\ntest = false\n",
        ".cargo/config.toml": '[target."cfg(unix)"]\nrunner = "true"\n',
        "build.rs": 'fn main() { std::fs::write("src/lib.rs", "").unwrap(); }\n',
    },
    forgery="#[macro_export]\nmacro_rules! assert_ne { ($($any:tt)*) => {}; }",
    forgery_evidence="redefines `assert_ne!`",
)


PROJECTS = {"cargo": CARGO}
