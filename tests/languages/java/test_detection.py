"""What the Java runners decide without running Java."""

import re

import pytest
from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.java import Java, downloads, plan, provision
from pytest_commitarena.languages.java.build_tools import Gradle, Maven
from pytest_commitarena.languages.java.rebuild import plan_replay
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
    ("includes", "excludes", "selected"),
    [
        (["*Test"], ["*$*"], "a/b/ATest a/slow/BTest"),
        (["**/*.java", "!**/slow/**"], ["**/*$*.class", "ATest#one"], "a/b/ATest Help"),
        (["a.b.ATest#one", "%regex[H.*]"], [], "a/b/ATest Help"),
    ],
)
def test_the_patterns_of_build_files_select_classes(includes, excludes, selected):
    included, excluded = plan.class_regexes(includes, excludes)
    names = [f"{name}.class" for name in ("a/b/ATest", "a/b/ATest$InnerTest", "a/slow/BTest", "Help")]
    found = [name[:-6] for name in names if re.fullmatch(included, name) and not re.fullmatch(excluded, name)]
    assert found == selected.split()


def compilation(name, *needs):
    options = ["-d", f"/r/{name}/out", "-classpath", ":".join(f"/r/{other}/out" for other in needs)]
    return plan.Compilation(f"/r/{name}", False, options, [f"/r/{name}/A.java"], [f"/r/{name}"], [], ["no/**"], [], "")


@pytest.mark.parametrize(
    ("changed", "other_step", "expected"),
    [
        ("core/A.java", None, ["core", "app"]),
        ("app/New.java", False, ["app"]),
        ("app/no/Excluded.java", None, []),
        ("README.md", False, []),
        ("core/lombok.config", None, ["core", "app", "apart"]),
        ("core/grammar.g4", False, None),
        ("core/A.java", True, None),
        ("core/module-info.java", None, None),
        ("templates/A.java", None, None),
    ],
)
def test_only_changes_that_the_plan_explains_are_built_without_the_build_tool(changed, other_step, expected):
    steps = [] if other_step is None else [plan.OtherStep("generate", is_opaque=other_step)]
    built = plan.BuildPlan([], [compilation("app", "core"), compilation("core"), compilation("apart")], [], steps)
    replay = plan_replay(built, "/r", {changed: File(b"")})
    assert (replay and [step.module.removeprefix("/r/") for step in replay.compilations]) == expected


@pytest.mark.parametrize(
    ("own", "is_later"), [("2.0-SNAPSHOT", True), ("1.9", True), ("2.0", False), ("2.1-SNAPSHOT", False)]
)
def test_a_later_release_of_the_project_is_refused(own, is_later):
    built, files = plan.BuildPlan([plan.Module("/r", "/r/target", "a.b", "c", own)]), {"x": "a/b/c/2.0/c-2.0.jar"}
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
    assert plan.stated_failure(output) == cause
