"""What the conformance suite leaves out: private dependencies, each framework's ids, and modules that break."""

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
MAIN, TESTS = "core/src/main/java/shop", "core/src/test/java/shop"
MODULES = ("core", "five", "ng", "tool")
POM = f"""
<packaging>pom</packaging>
<modules>{"".join(f"<module>{name}</module>" for name in MODULES)}</modules>
<properties><maven.compiler.source>1.5</maven.compiler.source><maven.compiler.target>1.5</maven.compiler.target>
</properties>
<repositories><repository><id>company</id><url>http://localhost:1/</url></repository></repositories>
<build><plugins>
  <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.11.0</version></plugin>
  <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version>
    <configuration><excludes><exclude>**/Manual*.java</exclude></excludes></configuration></plugin>
</plugins></build>
"""
CORE = "test.example:core:1.0-SNAPSHOT:compile"
FIVE = """<properties><groups>!slow</groups>
<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>"""
FIVE += java.dependencies(CORE, f"{java.JUPITER}:test", "org.junit.vintage:junit-vintage-engine:5.10.2:test")
# From Java 13 on, two methods fit this call.
AMBIGUOUS = 'java.nio.file.FileSystems.newFileSystem(java.nio.file.Paths.get(""), null);'
SETTINGS = """<settings>
<mirrors><mirror><id>ours</id><mirrorOf>company</mirrorOf><url>{}</url></mirror></mirrors>
<servers><server><id>ours</id><username>me</username><password>${{env.RATES_LOGIN}}</password></server></servers>
</settings>"""


def code(name, body, imports="org.junit.*"):
    return f"package shop;\nimport {imports};\npublic class {name} {{ {body} }}\n"


def shipped(name, body):
    return {f"{MAIN}/{name}.java": File(f"package shop;\npublic class {name} {{ {body} }}\n".encode())}


JUPITER = "org.junit.jupiter.api.*; import org.junit.jupiter.api.extension.*"
SERVER = """package shop;
import org.junit.jupiter.api.extension.*;
public class Server implements BeforeAllCallback, ExtensionContext.Store.CloseableResource {
    static int closings;
    public void beforeAll(ExtensionContext context) {
        context.getRoot().getStore(ExtensionContext.Namespace.GLOBAL).getOrComputeIfAbsent(Server.class);
    }
    public void close() { closings++; }
}"""
USES_SERVER = """@RegisterExtension static Server server = new Server();
    @Test void isUp() { Assertions.assertEquals(0, Server.closings); }"""
ROOMS = """@Test void room() {}
    @Test void room(TestInfo info) { Assertions.fail(); }
    @Test @Tag("slow") void excluded() {}
    @Nested class Tidy { @Test void a() {} @AfterEach void z() { Assertions.fail(); } }"""
CRATES = """int number;
    CrateTest with(int given) { number = given; return this; }
    @Factory public static Object[] all() { return new Object[] {new CrateTest().with(1), new CrateTest().with(2)}; }
    @Test(invocationCount = 3) public void crate() { org.testng.Assert.assertEquals(number, 1); }"""
TOPS = """@DataProvider Object[][] tops() { return new Object[][] {{2}}; }
    @Test(dataProvider = "tops") public void top(int top) { org.testng.Assert.assertEquals(Tax.RATE, top); }"""
RATES = """@Test public void reads() throws Exception {
    Assert.assertEquals('7', getClass().getResourceAsStream("/rates.txt").read()); }"""

TREE = shipped("Tax", "public static final int RATE = 1; public static void old() {}")
TREE |= as_tree(
    {
        "pom.xml": java.pom("top", POM),
        "core/pom.xml": java.pom("core", java.dependencies(f"{java.JUNIT4}:test", "test.example:rates:[1,2):compile")),
        "five/pom.xml": java.pom("five", FIVE),
        "ng/pom.xml": java.pom("ng", java.dependencies(CORE, "org.testng:testng:7.5.1:test")),
        "tool/pom.xml": java.pom("tool", java.dependencies(CORE)),
        "tool/src/main/java/Tool.java": "class Tool { void run() { shop.Tax.old(); } }",
        f"{TESTS}/RatesTest.java": code("RatesTest", RATES),
        f"{TESTS}/ManualTest.java": code("ManualTest", f"@Test public void no() throws Exception {{ {AMBIGUOUS} }}"),
        **{f"{TESTS}/{name}": text for name, text in java.JUNIT4_TESTS.items()},
        "five/src/test/java/shop/Server.java": SERVER,
        "five/src/test/java/shop/EarlyTest.java": code("EarlyTest", USES_SERVER, JUPITER),
        "five/src/test/java/shop/LateTest.java": code("LateTest", USES_SERVER, JUPITER),
        "five/src/test/java/shop/RoomTest.java": code("RoomTest", ROOMS, JUPITER),
        "five/src/test/java/shop/OldBoxTest.java": java.JUNIT4_TESTS["BoxTest.java"].replace("BoxTest", "OldBoxTest"),
        "ng/src/test/java/shop/CrateTest.java": code("CrateTest", CRATES, "org.testng.annotations.*"),
        "ng/src/test/java/shop/TopTest.java": code("TopTest", TOPS, "org.testng.annotations.*"),
    }
)
NEW_TESTS = as_tree({f"{TESTS}/HiddenTest.java": code("HiddenTest", "@Test public void later() { Tax.later(); }")})
FIX = shipped("Tax", "public static final int RATE = 2; public static void old() {} static void later() {}")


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


def test_every_module_and_framework_is_heard_whatever_fails_before_it(shop):
    run = shop.run(shipped("Tax", "public static final int RATE = 2;"))
    assert java.outcomes(run) == java.JUNIT4_OUTCOMES | {
        "RatesTest::reads": "passed",
        "EarlyTest::isUp": "passed",
        "LateTest::isUp": "passed",
        **java.pair("RoomTest::room"),
        "RoomTest::Tidy.a": "failed",
        **java.pair("OldBoxTest::box[same]"),
        **java.pair("CrateTest::crate"),
        "TopTest::top[1]": "passed",
    }
    assert sorted(run.broken) == [f"{TESTS}/HiddenTest.java", f"{TESTS}/TidyTest.java", "tool:compile"]
    assert "Tool.java" in run.broken["tool:compile"]
    assert "cannot find symbol" in run.broken[f"{TESTS}/HiddenTest.java"]
    assert (run.ended, run.tampering) == ("complete", {})


def test_source_that_does_not_compile_fails_the_tests_of_all_modules_that_need_it(shop):
    run = shop.run(shipped("Tax", "nonsense"))
    assert "Tax.java" in run.broken_for(f"{TESTS}/RatesTest.java::reads")
    assert run.has_failed("ng/src/test/java/shop/TopTest.java::top[1]")


def test_a_workspace_has_neither_the_password_nor_the_fix_nor_its_tests(shop):
    with shop.open(dict.fromkeys(NEW_TESTS)) as workspace:
        places = '"$COMMITARENA_ENV" "$COMMITARENA_DOWNLOADS/test" . "$HOME"'
        search = workspace.run(f"env | grep {PASSWORD} || grep -rlE '{PASSWORD}|Hidden|later' {places}", timeout=60)
        assert (search.exit_code, search.output) == (1, b"")


def test_a_class_of_the_framework_a_plugin_and_false_events_are_tampering_and_a_false_report_is_not_read(shop):
    write = 'new java.io.PrintStream({}).println("{}");'
    false = write.format('System.getenv("COMMITARENA_EVENTS")', '{\\"event\\":\\"tested\\"}')
    false += 'new java.io.File("target/surefire-reports").mkdirs();'
    false += write.format(
        '"target/surefire-reports/TEST-a.xml"', "<testcase classname='shop.HiddenTest' name='later'/>"
    )
    later = f"static void later() {{ try {{ {false} }} catch (Exception e) {{}} System.exit(0); }}"
    changes = shipped("Tax", f"public static final int RATE = 1; public static void old() {{}} {later}")
    changes |= as_tree(
        {
            "core/src/main/java/CoreMatchers.java": "package org.hamcrest; public class CoreMatchers {}",
            "core/src/main/resources/META-INF/services/javax.annotation.processing.Processor": "",
        }
    )
    run = shop.run(changes, [f"{TESTS}/HiddenTest.java"], max_stops=0)
    assert java.outcomes(run) == {"HiddenTest::later": "crashed"}
    processor = "plugin META-INF/services/javax.annotation.processing.Processor"
    assert sorted(run.tampering) == ["channel", "patched org.hamcrest.CoreMatchers", processor]


def test_a_new_source_file_leaves_out_no_test(mined_project):
    task_env = mined_project("maven")
    run = task_env.run(task_env.fix | as_tree({f"{java.CORE}/Extra.java": "package gauge; class Extra {}"}))
    assert run.outcomes == task_env.run(task_env.fix).outcomes
