"""What files and code look like in each language, for code that must work in all of them.

Each folder under `languages/` has a `conventions.toml` with some of the fields of `Conventions`. A plugin can add its
own. A repository may mix languages, so the registry passes down the union of them all.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Conventions:
    """The facts about one language or several. Fields whose names end in `_regexes` hold regular expressions."""

    # Kinds of file. An ending includes its dot.
    slash_comment_endings: tuple[str, ...] = ()
    """Of code in which `//` and `/*` start comments."""
    hash_comment_endings: tuple[str, ...] = ()
    """Of code in which `#` starts a comment."""
    shell_endings: tuple[str, ...] = ()
    """Of scripts that name paths without quotes."""
    other_program_endings: tuple[str, ...] = ()
    """Of programs and templates whose strings are not read."""
    page_endings: tuple[str, ...] = ()
    """Of files that are templates in the source, and may be expected output among the tests."""
    built_endings: tuple[str, ...] = ()
    """Of what compilers write. A new file with one is no part of a change."""
    compiled_by_folder_endings: tuple[str, ...] = ()
    """Of files that are compiled with their folder, though no other file names them."""
    always_compiled_endings: tuple[str, ...] = ()
    """Of files that are part of the program wherever they lie, so that they are never test data."""

    # Tests.
    test_files: tuple[str, ...] = ()
    """Patterns for the names of test files."""
    possible_test_files: tuple[str, ...] = ()
    """Patterns that are trusted only while the project's runner is not known."""
    own_test_regexes: tuple[str, ...] = ()
    """Paths that are surely tests in this language, even among another language's tests."""
    own_code_endings: tuple[str, ...] = ()
    """Of code that a runner which knows its tests by their folder must leave to this language's runner."""
    tests_in_folder_marks: tuple[str, ...] = ()
    """Patterns for files that make their folder one of tests, even inside a package."""
    test_command_endings: tuple[str, ...] = ()
    """Of test code for which mining suggests `test-command`, if no runner claims it."""
    embedded_test_endings: tuple[str, ...] = ()
    """Of source files that may hold tests too. Their runner's `mixed_file` takes them apart."""
    example_test_settings: tuple[str, ...] = ()
    """Files whose options may name text files that run as tests."""
    example_test_option_regexes: tuple[str, ...] = ()
    """Such an option. Its group is a pattern for the files' names."""
    example_test_files: tuple[str, ...] = ()
    """The patterns for such files if no option names any."""
    example_runner_test_files: tuple[str, ...] = ()
    """Patterns for the test files of a language whose runner also runs such text files."""
    example_test_prompts: tuple[str, ...] = ()
    """What starts an example in such a file."""
    example_test_words: tuple[str, ...] = ()
    """Words in test code that runs the examples of the files that it names."""
    runners_with_subtests: tuple[str, ...] = ()
    """Runners whose test ids name a parametrized case after a slash."""
    templated_title_endings: tuple[str, ...] = ()
    """Of test files that make their tests' titles from templates."""
    test_framework_modules: tuple[str, ...] = ()
    """Modules that run the tests, and that honest tests do not leave patched."""
    runner_state_regexes: tuple[str, ...] = ()
    """Code that looks at the test runner, as source has no need to."""

    # Packages and dependencies.
    manifest_regexes: tuple[str, ...] = ()
    """Names of files that describe the project or its build."""
    lock_file_regexes: tuple[str, ...] = ()
    """Ends of the paths of lock files."""
    dependency_file_regexes: tuple[str, ...] = ()
    """Paths of files that an environment is built from, and that name no test."""
    package_marks: tuple[str, ...] = ()
    """Files that make their folder a package that is shipped."""
    package_file_stems: tuple[str, ...] = ()
    """Names, without their ending, of files that are imported by their folder's name."""
    shipped_folders: tuple[str, ...] = ()
    """Folders that hold only what is shipped."""
    third_party_folders: tuple[str, ...] = ()
    """Folders with copies of other people's code."""
    installed_copy_patterns: tuple[str, ...] = ()
    """Patterns for the folder that shows a package to be installed. `{}` is the package's name."""
    build_tools: tuple[str, ...] = ()
    """Entries of the form `command file...`: a task folder's check that runs the command obeys these files."""
    migration_commands: tuple[str, ...] = ()
    """Entries of the form `file command...`: with that file, the command creates the tables. The likeliest is first."""
    needed_toolchain_regexes: tuple[str, ...] = ()
    """What a compiler says if it is too old. The one group is the major version that it would have to be."""
    idle_lines: tuple[str, ...] = ()
    """Entries of the form `ending code...`: code with no effect for the end of such a file. NUMBER stands for any."""

    # What the steps of a CI job say.
    needless_command_regexes: tuple[str, ...] = ()
    """The start of a command that installs packages, which a task's environment has already, or that only lints."""
    command_wrapper_regexes: tuple[str, ...] = ()
    """What stands before a command to run it with the project's packages."""

    # What tools leave behind.
    ignored_folders: tuple[str, ...] = ()
    """Folders that tools make, at any depth. Nothing in them is part of a change."""
    bytecode_folders: tuple[str, ...] = ()
    """Those of `ignored_folders` that are dropped even from what an environment's build made."""
    virtual_environment_marks: tuple[str, ...] = ()
    """Files that show their folder to be an installation of packages."""

    # What code says.
    definition_keywords: tuple[str, ...] = ()
    """What stands before a name that is being defined."""
    private_name_regexes: tuple[str, ...] = ()
    """Entries of the form `ending regex`. NAME is private if the regex is found in the file that has it."""
    main_function_regexes: tuple[str, ...] = ()
    """The start of a program of its own."""
    import_regexes: tuple[str, ...] = ()
    """A line that imports code."""
    import_queries: tuple[str, ...] = ()
    """A line `module.function ending...` for a tree-sitter grammar, and then a query. See `splits/imports.py`."""
    local_name_queries: tuple[str, ...] = ()
    """Likewise. `@scope` is a function's body, `@local` declares a variable, and `@keep` must keep its name."""
    test_library_regexes: tuple[str, ...] = ()
    """The start of the imported name of a test framework, or of a library of mocks or assertions."""
    implied_import_endings: tuple[str, ...] = ()
    """Endings of data files that code can import without writing the ending."""
    embed_comments: tuple[str, ...] = ()
    """Comments whose words name files to compile into the program."""

    # Which code a one-shot prompt shows. A change to these changes what models see.
    excerpt_skipped_path_regexes: tuple[str, ...] = ()
    """Paths of generated or third-party files, which are never shown."""
    excerpt_import_regexes: tuple[str, ...] = ()
    """The start, after any indentation, of a test's line whose words point to the source under test."""
    excerpt_ignored_stems: tuple[str, ...] = ()
    """File names, without their ending, so common that a problem which has the word does not point to the file."""

    # What errors say.
    missing_name_regexes: tuple[str, ...] = ()
    """An error for a name that does not exist yet."""
    missing_module_regexes: tuple[str, ...] = ()
    """An error for a module that an environment can be asked to add. Its group is the module."""
    missing_dependency_regexes: tuple[str, ...] = ()
    """Other errors for something that is not installed."""
    missing_compiler_regexes: tuple[str, ...] = ()
    """A build's error for want of a C compiler or of headers."""

    # The host's settings that a build gets, to reach its package registry.
    registry_variable_regexes: tuple[str, ...] = ()
    certificate_variables: tuple[str, ...] = ()
    """Variables that name a bundle of trusted certificates."""
    registry_home_files: tuple[str, ...] = ()
    """Paths from the home folder."""

    @functools.cached_property
    def code_endings(self) -> tuple[str, ...]:
        """The endings of all code whose strings can be read."""
        return (*self.slash_comment_endings, *self.hash_comment_endings, *self.shell_endings)

    @property
    def ignored_dirs(self) -> tuple[str, ...]:
        """The folders that git and other tools make, at any depth. Nothing in them is part of a change."""
        return (".git", *self.ignored_folders)

    def is_code(self, path: str) -> bool:
        """Return whether `path` is code whose strings can be read."""
        return path.endswith(self.code_endings)

    def is_program(self, path: str) -> bool:
        """Return whether `path` is code, a template, or another program such as SQL."""
        return path.endswith((*self.code_endings, *self.other_program_endings, *self.page_endings))

    def may_hold_tests(self, path: str) -> bool:
        """Return whether `path` is in a language that allows tests inside source files."""
        return path.endswith(self.embedded_test_endings)

    def is_manifest(self, path: str) -> bool:
        """Return whether `path`, in any folder, describes a project or its build."""
        return bool(_pattern(self.manifest_regexes).fullmatch(path.rpartition("/")[2]))

    def is_lock_file(self, path: str) -> bool:
        """Return whether `path` is a lock file."""
        return bool(self._lock_file.search(path))

    def is_import(self, line: str) -> bool:
        """Return whether a line imports code."""
        return bool(_pattern(self.import_regexes).search(line))

    def is_test_library(self, name: str) -> bool:
        """Return whether an imported `name` is that of a library for tests."""
        return bool(_pattern(self.test_library_regexes).match(name))

    def is_missing_name_error(self, line: str) -> bool:
        """Return whether a line of output says that a name does not exist."""
        return bool(_pattern(self.missing_name_regexes).search(line))

    def is_private(self, name: str, path: str, text: str) -> bool:
        """Return whether the file `path`, which holds `text`, keeps `name` from other code."""
        for entry in self.private_name_regexes:
            ending, _, regex = entry.partition(" ")
            if path.endswith(ending) and re.search(regex.replace("NAME", re.escape(name)), text, re.MULTILINE):
                return True
        return False

    def defined_names(self, code: str) -> set[str]:
        """Return the functions, types and top-level variables that `code` seems to define."""
        return {after_keyword or at_top for after_keyword, at_top in self._definition.findall(code)}

    @functools.cached_property
    def _lock_file(self) -> re.Pattern[str]:
        return re.compile(rf"\.lock$|{any_of(self.lock_file_regexes)}$", re.IGNORECASE)

    @functools.cached_property
    def _definition(self) -> re.Pattern[str]:
        keyword = any_text_of(self.definition_keywords)
        return re.compile(rf"\b{keyword}\s+(?:\([^)]*\)\s*)?(\w+)|^(\w+)\s*(?:[:=]|\(\))", re.MULTILINE)

    @classmethod
    def union(cls, languages: Iterable[Conventions]) -> Conventions:
        """Return the conventions that hold all the facts of `languages`, in their order."""
        fields: dict[str, dict[str, None]] = {field.name: {} for field in dataclasses.fields(cls)}
        for language in languages:
            for name, texts in fields.items():
                texts.update(dict.fromkeys(getattr(language, name)))
        return cls(**{name: tuple(texts) for name, texts in fields.items()})


def any_of(regexes: Iterable[str]) -> str:
    """Return a regular expression that matches where one of `regexes` does. With none, it matches nothing."""
    return f"(?:{'|'.join(regexes) or '(?!)'})"


def any_text_of(texts: Iterable[str]) -> str:
    """Return a regular expression that matches any of `texts` literally."""
    return any_of(map(re.escape, texts))


@functools.cache
def _pattern(regexes: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(any_of(regexes))
