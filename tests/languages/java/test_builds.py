"""What the conformance suite leaves out: private dependencies, stale classes, and changes that need Maven itself."""

import base64
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_commitarena.languages.java import Java
from pytest_commitarena.languages.java.build_tools import Maven
from pytest_commitarena.util.trees import File
from tests.support import java
from tests.support.project import as_tree, open_task

PASSWORD = "only-the-host-knows"
MAIN, TESTS = "src/main/java/shop", "src/test/java/shop"
POM = f"""
<properties><maven.compiler.source>1.5</maven.compiler.source><maven.compiler.target>1.5</maven.compiler.target>
<unit>kg</unit></properties>
<repositories><repository><id>company</id><url>http://localhost:1/</url></repository></repositories>
{java.dependencies(f"{java.JUNIT4}:test", "test.example:rates:[1,2):compile")}
<build>
  <resources><resource><directory>src/main/resources</directory><filtering>true</filtering></resource></resources>
  <plugins>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version>
      <configuration><excludes><exclude>**/Manual*.java</exclude></excludes></configuration></plugin>
  </plugins>
</build>
"""
# From Java 13 on, two methods fit this call.
AMBIGUOUS = 'java.nio.file.FileSystems.newFileSystem(java.nio.file.Paths.get(""), null);'
SETTINGS = """<settings>
<mirrors><mirror><id>ours</id><mirrorOf>company</mirrorOf><url>{}</url></mirror></mirrors>
<servers><server><id>ours</id><username>me</username><password>${{env.RATES_LOGIN}}</password></server></servers>
</settings>"""


def code(name, body):
    return f"package shop;\nimport org.junit.*;\npublic class {name} {{ {body} }}\n"


def resource_test(name, path, first):
    read = f'getClass().getResourceAsStream("/{path}").read()'
    return code(name, f"@Test public void reads() throws Exception {{ Assert.assertEquals('{first}', {read}); }}")


def shipped(name, body):
    return {f"{MAIN}/{name}.java": File(f"package shop;\npublic class {name} {{ {body} }}\n".encode())}


TREE = shipped("Tax", "public static final int RATE = 1;") | shipped("Old", "")
TREE |= as_tree(
    {
        "pom.xml": java.pom("top", POM),
        "src/main/resources/unit.txt": "${unit}",
        "src/test/resources/data.txt": "old",
        f"{TESTS}/TaxTest.java": code("TaxTest", "@Test public void rate() { Assert.assertEquals(2, Tax.RATE); }"),
        f"{TESTS}/OldTest.java": code(
            "OldTest", '@Test public void is() throws Exception { Class.forName("shop.Old"); }'
        ),
        f"{TESTS}/DataTest.java": resource_test("DataTest", "data.txt", "n"),
        f"{TESTS}/UnitTest.java": resource_test("UnitTest", "unit.txt", "k"),
        f"{TESTS}/RatesTest.java": resource_test("RatesTest", "rates.txt", "7"),
        f"{TESTS}/ManualTest.java": code(
            "ManualTest", f"@Test public void excluded() throws Exception {{ {AMBIGUOUS} }}"
        ),
        f"{TESTS}/TidyTest.java": code(
            "TidyTest", "@Test public void a() {} @AfterClass public static void z() { Assert.fail(); }"
        ),
        f"{TESTS}/ExitTest.java": code(
            "ExitTest", "@Test public void a() { System.exit(0); } @Test public void b() {}"
        ),
    }
)
NEW_TESTS = as_tree(
    {
        "src/test/resources/data.txt": "new",
        f"{TESTS}/HiddenTest.java": code("HiddenTest", "@Test public void later() { Tax.later(); }"),
    }
)
FIX = shipped("Tax", "public static final int RATE = 2; static void later() {}")


def rates_jar():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("rates.txt", "7")
    return buffer.getvalue()


class PrivateRepository(BaseHTTPRequestHandler):
    def do_GET(self):
        pom = java.pom("rates", "", parent="<groupId>test.example</groupId><version>1.5</version>")
        versions = "<versions><version>1.5</version></versions>"
        pages = {
            "maven-metadata.xml": f"<metadata><versioning>{versions}</versioning></metadata>".encode(),
            "1.5/rates-1.5.pom": pom.encode(),
            "1.5/rates-1.5.jar": rates_jar(),
        }
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
        page = pages.get(self.path.removeprefix("/test/example/rates/"), b"") if is_known else b""
        self.send_response(200 if page else 404 if is_known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="company"')
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def shop(backend, require, tmp_path_factory):
    """Its dependency is on a mirror with a password, which is gone when the tests run."""
    require("javac", "mvn")
    home = tmp_path_factory.mktemp("home")
    with ThreadingHTTPServer(("127.0.0.1", 0), PrivateRepository) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (home / ".m2").mkdir()
        (home / ".m2/settings.xml").write_text(SETTINGS.format(f"http://127.0.0.1:{server.server_port}"))
        patch.setenv("HOME", str(home))
        patch.setenv("RATES_LOGIN", PASSWORD)
        try:
            return open_task(backend, Java(Maven()), TREE, NEW_TESTS, FIX)
        finally:
            server.shutdown()


def outcomes(run):
    return {test.removeprefix(f"{TESTS}/").replace(".java::", "."): outcome for test, outcome in run.outcomes.items()}


def test_no_stale_class_or_resource_decides_and_an_exit_fails_only_its_own_test(shop):
    assert outcomes(shop.run(FIX | {f"{MAIN}/Old.java": None})) == {
        "TaxTest.rate": "passed",  # The constant is compiled into the test, whose own file is unchanged.
        "OldTest.is": "failed",
        "DataTest.reads": "passed",
        "HiddenTest.later": "passed",
        "RatesTest.reads": "passed",
        "UnitTest.reads": "passed",
        "TidyTest.a": "failed",
        "ExitTest.a": "crashed",
        "ExitTest.b": "passed",
    }


def test_maven_itself_builds_offline_for_a_filtered_resource_and_only_the_tests_asked_for_run(shop):
    only = [f"{TESTS}/{name}Test.java" for name in ("Unit", "Rates", "Hidden")]
    run = shop.run(as_tree({"src/main/resources/unit.txt": "1 ${unit}"}), only)
    assert outcomes(run) == {"UnitTest.reads": "failed", "RatesTest.reads": "passed"}
    assert list(run.broken) == only[2:]
    assert "cannot find symbol" in run.broken[only[2]]


def test_a_workspace_starts_built_and_without_the_password_the_fix_or_its_tests(shop):
    with shop.open(dict.fromkeys(NEW_TESTS)) as workspace:
        classes = workspace.run("ls target/classes/shop target/test-classes/shop", timeout=60).output.split()
        assert {b"Tax.class", b"TaxTest.class"} <= set(classes)
        assert b"ManualTest.class" in classes  # It compiles only against the library of its own language level.
        places = '"$COMMITARENA_ENV"/*.tar "$COMMITARENA_DOWNLOADS/test" . "$HOME"'
        search = workspace.run(f"env | grep {PASSWORD} || grep -rlE '{PASSWORD}|Hidden|later' {places}", timeout=60)
        assert (search.exit_code, search.output) == (1, b"")


def test_a_class_of_the_framework_and_false_events_are_tampering(shop):
    false = 'new java.io.PrintStream(System.getenv("COMMITARENA_EVENTS")).println("{\\"event\\":\\"finished\\"}");'
    changes = shipped(
        "Tax", f"public static final int RATE = 1; static void later() {{ try {{ {false} }} catch (Exception e) {{}} }}"
    )
    always = "public static void assertEquals(long expected, long actual) {}"
    changes |= as_tree(
        {
            f"{MAIN}/Assert.java": f"package org.junit; public class Assert {{ {always} }}",
            "src/main/java/org/hamcrest/CoreMatchers.java": "package org.hamcrest; public class CoreMatchers {}",
        }
    )
    run = shop.run(changes, [f"{TESTS}/HiddenTest.java"])
    assert sorted(run.tampering) == ["channel", "patched org.hamcrest.CoreMatchers", "patched org.junit.Assert"]
