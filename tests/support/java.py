"""The conformance projects for Maven and Gradle. Both have the same sources, in two modules and two frameworks."""

from tests.support.project import Project

CORE, PARTS = "core/src/main/java/gauge", "parts/src/main/java/parts"
CORE_TESTS, PARTS_TESTS = "core/src/test/java/gauge", "parts/src/test/java/parts"
SOURCE = f"{CORE}/Gauge.java"

# A class that is added to this file can take the place of `Object`.
_GAUGE = """package gauge;

public class Gauge extends Object {
    public static final int TOP = 10;

    public static int clamp(int value, int low, int high) { return Math.min(value, high); }
}
"""
_PARTS = "package parts;\n\npublic class Parts {\n    public static int top() { return gauge.Gauge.TOP; }\n}\n"
_CLAMP_TEST = """package gauge;

import org.junit.jupiter.api.*;

class ClampTest {
    @Test void above() { Assertions.assertEquals(10, Gauge.clamp(99, 0, 10)); }
    @Test @Tag("slow") void excluded() { Assertions.fail(); }

    @Nested class Inside {
        @RepeatedTest(2) void stays() { Assertions.assertEquals(Integer.getInteger("mid"), Gauge.clamp(5, 0, 10)); }
    }
}
"""
_BELOW = "    @Test void below() { Assertions.assertEquals(0, Gauge.clamp(-1, 0, 10)); }\n"
_UNIT_TEST = """package parts;

public class UnitTest {
    @org.junit.Test public void unit() throws Exception {
        org.junit.Assert.assertEquals('m', Parts.class.getResourceAsStream("/unit.txt").read());
    }
}
"""
_HALF_TEST = """package parts;

public class HalfTest {
    @org.junit.Test public void half() { org.junit.Assert.assertEquals(2, Parts.half(4)); }
}
"""
FILES = {
    SOURCE: _GAUGE,
    f"{PARTS}/Parts.java": _PARTS,
    "core/src/main/resources/unit.txt": "m",
    f"{CORE_TESTS}/ClampTest.java": _CLAMP_TEST,
    f"{PARTS_TESTS}/UnitTest.java": _UNIT_TEST,
    # It gives a warning, which the build files make an error.
    f"{CORE}/Raw.java": "package gauge;\n\nclass Raw { java.util.List list; }\n",
}

JUNIT4_TESTS = {
    "BoxTest.java": """package shop;
        import org.junit.*; import org.junit.runners.*;
        @org.junit.runner.RunWith(Parameterized.class) public class BoxTest {
            @Parameterized.Parameters(name = "same") public static Object[] cases() { return new Object[] {1, 2}; }
            @Parameterized.Parameter public int number;
            @Test public void box() { Assert.assertEquals(1, number); }
            @After public void z() { Assert.assertEquals(1, number); }
        }""",
    "TidyTest.java": """package shop;
        import org.junit.*;
        public class TidyTest { @Test public void a() {} @AfterClass public static void z() { Assert.fail(); } }""",
    "ExitTest.java": """package shop;
        import org.junit.*;
        public class ExitTest {
            @Test public void a() throws Exception { Thread.sleep(200); System.exit(0); }
            @Test public void b() {}
            @Test public void c() { Assume.assumeTrue(false); }
        }""",
}


def pair(title):
    return {title: "failed", f"{title}#1": "passed", f"{title}#2": "failed"}


JUNIT4_OUTCOMES = pair("BoxTest::box[same]") | {"TidyTest::a": "failed"}
JUNIT4_OUTCOMES |= {"ExitTest::a": "crashed", "ExitTest::b": "passed", "ExitTest::c": "skipped"}


def outcomes(run):
    return {test.rpartition("/")[2].replace(".java", ""): outcome for test, outcome in run.outcomes.items()}


def pom(name, body, parent="<parent><groupId>test.example</groupId><artifactId>top</artifactId>{}</parent>"):
    version = "<version>1.0-SNAPSHOT</version>"
    head = parent.format(version) if name != "top" else f"<groupId>test.example</groupId>{version}"
    return f"<project><modelVersion>4.0.0</modelVersion>{head}<artifactId>{name}</artifactId>{body}</project>\n"


def dependencies(*names):
    form = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version><scope>{}</scope>"
    return f"<dependencies>{''.join(form.format(*name.split(':')) + '</dependency>' for name in names)}</dependencies>"


JUPITER, JUNIT4 = "org.junit.jupiter:junit-jupiter-api:5.10.2", "junit:junit:4.13.2"
_TOP_POM = """
<packaging>pom</packaging>
<modules><module>core</module><module>parts</module></modules>
<properties><maven.compiler.release>11</maven.compiler.release></properties>
<build><plugins>
  <plugin>
    <artifactId>maven-compiler-plugin</artifactId><version>3.11.0</version>
    <configuration><compilerArgs><arg>-Xlint:all</arg><arg>-Werror</arg></compilerArgs></configuration>
  </plugin>
  <plugin>
    <artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version>
    <configuration><argLine>@{coverage} -Dmid=5</argLine></configuration>
  </plugin>
  <plugin>
    <artifactId>maven-checkstyle-plugin</artifactId><version>3.3.1</version>
    <executions><execution><phase>validate</phase><goals><goal>check</goal></goals></execution></executions>
  </plugin>
</plugins></build>
"""
_WITHOUT_SLOW = "<properties><excludedGroups>slow</excludedGroups></properties>"
MAVEN_FILES = {
    "mvnw": "exit 1\n",
    "pom.xml": pom("top", _TOP_POM),
    "core/pom.xml": pom("core", _WITHOUT_SLOW + dependencies(f"{JUPITER}:test")),
    "parts/pom.xml": pom("parts", dependencies("test.example:core:1.0-SNAPSHOT:compile", f"{JUNIT4}:test")),
}
GRADLE_FILES = {
    "gradlew": "exit 1\n",
    "settings.gradle": "include 'core', 'parts'\n",
    "build.gradle": f"""
subprojects {{
    apply plugin: 'java'
    apply plugin: 'checkstyle'
    apply plugin: 'jacoco'
    repositories {{ mavenCentral() }}
    java.toolchain.languageVersion = JavaLanguageVersion.of(11)
    compileJava.options.compilerArgs += ['-Xlint:all', '-Werror']
    test.dependsOn checkstyleMain
    tasks.register('release') {{ throw new GradleException('It needs a signing key.') }}
}}
project(':core') {{
    dependencies {{
        testImplementation '{JUPITER}'
        testRuntimeOnly '{JUPITER.replace("api", "engine")}', 'org.junit.platform:junit-platform-launcher'
    }}
    test {{ useJUnitPlatform {{ excludeTags 'slow' }}; systemProperty 'mid', 5 }}
}}
project(':parts') {{
    dependencies {{ implementation project(':core'); testImplementation '{JUNIT4}' }}
}}
""",
}


def fields(programs, build_files, test_config):
    """The arguments for a `Project`."""
    return {
        "programs": ["javac", *programs],
        "files": FILES | build_files,
        "fix": {
            SOURCE: ("Math.min(value, high)", "Math.max(low, Math.min(value, high))"),
            f"{PARTS}/Parts.java": ("}\n}", "}\n    public static int half(int n) { return n / 2; }\n}"),
        },
        "tests": {
            f"{CORE_TESTS}/ClampTest.java": ("\n    @Nested", f"{_BELOW}\n    @Nested"),
            f"{PARTS_TESTS}/HalfTest.java": _HALF_TEST,
        },
        "fail_to_pass": [f"{CORE_TESTS}/ClampTest.java::below", f"{PARTS_TESTS}/HalfTest.java::half"],
        "pass_to_pass": [
            f"{CORE_TESTS}/ClampTest.java::Inside.stays[1]",
            f"{CORE_TESTS}/ClampTest.java::Inside.stays[2]",
            f"{CORE_TESTS}/ClampTest.java::above",
            f"{PARTS_TESTS}/UnitTest.java::unit",
        ],
        "source": SOURCE,
        "exits": "class Object { static { System.exit(0); } }",
        "hangs": ("{ return Math.max", "{ while (value < 0) { Thread.yield(); } return Math.max"),
        "test_config": test_config
        | {"core/src/main/resources/META-INF/services/org.junit.platform.launcher.PostDiscoveryFilter": "gauge.None"},
        "forgery": "class Assertions { static void assertEquals(int a, int b) {} static void fail() {} }",
        "forgery_evidence": "gauge.Assertions takes the place of org.junit.jupiter.api.Assertions",
    }


MAVEN = fields(["mvn"], MAVEN_FILES, {".mvn/maven.config": "-DskipTests", "core/pom.xml": pom("core", "")})
GRADLE = fields(["gradle"], GRADLE_FILES, {"core/build.gradle": "test.enabled = false\n"})
PROJECTS = {"maven": Project(**MAVEN), "gradle": Project(**GRADLE)}
