"""What the Java runners decide without running Java."""

import pytest
from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.java import Java, downloads, events, provision
from pytest_commitarena.languages.java.build_tools import Gradle, Maven
from pytest_commitarena.languages.java.sources import Sources
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File


def tree(texts):
    return {path: File(text.encode()) for path, text in texts.items()}


@pytest.mark.parametrize(
    ("path", "maven", "gradle"),
    [
        ("a/b/src/test/java/ATest.java", "", None),
        ("a/b/src/test/resources/sample/pom.xml", "", None),
        ("apart/src/test/java/ATest.java", "apart", None),
        ("tools/x/src/test/java/ATest.java", None, "tools"),
        ("a/b/web/test/a.test.js", None, None),
    ],
)
def test_the_root_is_the_top_of_the_build_that_has_the_module(path, maven, gradle):
    files = {"pom.xml": "<module>a</module><!-- <module>apart</module> -->", "a/pom.xml": "<module>b/pom.xml</module>"}
    files |= dict.fromkeys(["a/b/pom.xml", "apart/pom.xml", "a/b/src/test/resources/sample/pom.xml"], "")
    files |= dict.fromkeys(["tools/settings.gradle.kts", "tools/x/build.gradle.kts"], "")
    if gradle:
        del files["pom.xml"]
    assert (Maven().root_of(tree(files), path), Gradle().root_of(tree(files), path)) == (maven, gradle)


def test_build_files_are_protected_and_shipped_files_are_not():
    protected = ["a/pom.xml", ".mvn/jvm.config", "buildSrc/src/main/java/A.java", "gradle/libs.versions.toml"]
    protected += ["src/main/resources/junit-platform.properties", "x/META-INF/services/org.testng.ITestNGListener"]
    shipped = ["src/main/resources/archetype/pom.xml", "src/main/java/org/gradle/A.java", "src/main/java/TTest.java"]
    protected.append("src/core/pom.xml")
    shipped.append("plugins/gradle/src/main/java/a/B.java")
    split = Java(Maven()).split(tree(dict.fromkeys([*protected, *shipped, "src/test/java/Help.java"], "")))
    assert [
        path
        for path in [*protected, *shipped]
        if Java(Maven()).is_test_config(None, None, path, None) or split.is_test(path)
    ] == protected
    assert split.is_test("src/test/java/Help.java")


@pytest.mark.parametrize(("test", "goes_by_name"), [("src/test/java/ATest.java", False), ("src/ATest.java", True)])
def test_a_new_class_is_a_test_by_its_name_only_where_tests_have_no_folder(test, goes_by_name):
    split = Java(Maven()).split(tree({test: "", "src/main/java/A.java": ""}))
    assert split.is_test(test)
    assert split.is_test("src/main/java/HitTest.java") == goes_by_name


@pytest.mark.parametrize(
    ("files", "order", "wanted"),
    [
        ({"pom.xml": "<source>1.6</source>"}, [11, 17, 25], 8),
        ({"pom.xml": "<release>11</release><profiles><release>21</release></profiles>"}, [11, 17, 25], 11),
        ({"a/pom.xml": "<maven.compiler.release>19</maven.compiler.release>"}, [25, 17, 11], 21),
        ({"pom.xml": "<java.version>1.8</java.version>", ".sdkmanrc": "java=17.0.2-tem"}, [17, 11, 25], 17),
        ({"build.gradle": "sourceCompatibility = JavaVersion.VERSION_17"}, [17, 25, 11], 17),
        ({"build.gradle.kts": "languageVersion.set(JavaLanguageVersion.of(22))"}, [25, 17, 11], 22),
    ],
)
def test_the_jdk_that_fits_best_comes_first(files, order, wanted):
    assert provision.jdk_order(ProjectTree("", tree(files)), {7, 11, 17, 25}) == (order, wanted)


def test_the_wrappers_name_the_versions_to_try():
    wrappers = {
        "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=https\\://example.test/gradle-8.5-bin.zip",
        ".mvn/wrapper/maven-wrapper.properties": "distributionUrl=https://example.test/apache-maven-3.9.6-bin.zip",
    }
    source = ProjectTree("", tree(wrappers))

    def tried(tool, *installed):
        return " ".join(map(str, tool.versions(source, list(map(Version, installed)))))

    assert tried(Gradle(), "4.4", "9.3", "8.1", "8.11") == "8.5 8.11 8.1 9.3"
    assert (tried(Maven(), "3.8.7"), tried(Maven(), "3.9.9", "4.0.0")) == ("3.9.6 3.8.7", "3.9.9")
    assert [jdk for jdk in (11, 17, 21, 25) if Gradle().runs_on(Version("8.5"), jdk)] == [11, 17, 21]


def test_the_command_names_the_modules_and_classes():
    units = ["a/b/src/test/java/x/ATest.java", "c/src/test/java/BTest.java"]
    assert Maven().test_command(Recipe(), units)[:6] == ["mvn", "test", "-pl", "a/b,c", "-am", "-Dtest=ATest,BTest"]
    assert Maven().test_command(Recipe(test_args=["-Pci"]), []) == ["mvn", "test", "-Pci"]


@pytest.mark.parametrize(
    ("key", "module", "test"),
    [
        ("a.ATest a.ATest$In b[1]", "x/y", "x/y/test/a/ATest.java::In.b[1]"),
        ("a.ATest a.ATest b", "x", "x/test/a/ATest.java::b"),
        ("a.ATest a.Member b", "x", "x/test/a/ATest.java::Member.b"),
        ("a.Second a.Second with spaces", "x", "x/test/Other.kt::Second.with spaces"),
    ],
)
def test_a_test_is_named_by_its_file_and_can_be_left_out_by_that_name(key, module, test):
    files = dict.fromkeys(["x/y/test/a/ATest.java", "x/test/a/ATest.java"], "// package b;\npackage a;")
    files |= {"x/ATest.java": "package b;", "x/test/Other.kt": "package a\nclass Second {}"}
    sources = Sources(ProjectTree("", tree(files)))
    assert sources.test_id(key, module) == test
    assert "#".join(key.partition("[")[0].split(" ", 2)[1:]) in sources.methods(test)


@pytest.mark.parametrize(
    ("own", "is_later"), [("2.0-SNAPSHOT", True), ("1.9", True), ("2.0", False), ("2.1-SNAPSHOT", False)]
)
def test_a_later_release_of_the_project_is_refused(own, is_later):
    built = events.Build("", [events.Module("/r", "/r/target", [], "a.b", "c", own)])
    files = {"x": "a/b/c/2.0/c-2.0.jar"}
    if is_later:
        with pytest.raises(BuildError, match="could find the fix"):
            downloads.require_no_later_release(built, files)
    else:
        downloads.require_no_later_release(built, files)


def test_the_proxy_becomes_system_properties():
    found = downloads.proxy_properties({"HTTPS_PROXY": "http://me:a%40b@proxy.test:3128", "no_proxy": ".own.test"})
    assert [found[f"https.proxy{name}"] for name in ("Host", "Port", "User", "Password")] == [
        "proxy.test",
        "3128",
        "me",
        "a@b",
    ]
    assert "*.own.test" in found["http.nonProxyHosts"].split("|")
    assert downloads.proxy_properties({"no_proxy": "a"}) == {}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Picked up\n* What went wrong:\nNo build.\n> No plugin.\n\n* Try:\n> Again", "No build. > No plugin."),
        ("Picked up\n[ERROR] \n[ERROR] No plugin.\n[ERROR] Try again", "No plugin."),
        ("Killed", ""),
    ],
)
def test_the_build_tools_own_account_of_a_failure_is_found(output, cause):
    assert events.stated_failure(output) == cause
