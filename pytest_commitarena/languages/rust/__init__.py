"""Rust, under Cargo."""

from pytest_commitarena.languages.rust.detect import CargoDetector
from pytest_commitarena.languages.rust.features import FeatureSearch
from pytest_commitarena.languages.rust.provision import CargoProvisioner
from pytest_commitarena.languages.rust.run import CargoSuiteRunner
from pytest_commitarena.scoring.runner import Runner


class Cargo(CargoDetector, CargoProvisioner, FeatureSearch, CargoSuiteRunner, Runner):
    """The runner for Cargo's packages and workspaces."""

    name = "cargo"
    test_command_regex = r"\bcargo (?:\+\S+ )?(?:test|nextest|llvm-cov|tarpaulin)\b"


RUNNERS = (Cargo(),)
