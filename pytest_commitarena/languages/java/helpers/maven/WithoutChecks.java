package commitarena;

import java.util.regex.Pattern;
import org.apache.maven.AbstractMavenLifecycleParticipant;
import org.apache.maven.execution.MavenSession;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/** Takes formatters, linters, licence checks, coverage and publishing out of the build. None is even downloaded. */
public final class WithoutChecks extends AbstractMavenLifecycleParticipant {
    private static final Pattern CHECKS = Pattern.compile(
            "checkstyle|\\bpmd\\b|spotbugs|findbugs|spotless|format|\\bfmt\\b|impsort|prettier|sortpom|\\btidy\\b"
                    + "|editorconfig|ktlint|detekt|licen[sc]e|\\brat\\b|enforcer|jacoco|cobertura|clover|coveralls"
                    + "|pitest|sonar|animal-sniffer|forbiddenapis|modernizer|japicmp|revapi|clirr|dependency-check"
                    + "|ossindex|duplicate-finder|dependency-(versions|scope)|git-?(build-)?hook|javadoc|gpg|cyclonedx"
                    + "|spdx|^maven-(source|site|toolchains|artifact)-plugin|^(versions|toolchains|rewrite)-maven");
    private static final Pattern LINT = Pattern.compile(
            "(?s)(?<!\\S)(-Werror\\S*|-Xdoclint\\S*|-Xplugin:ErrorProne.*|-Xep\\S*)");

    @Override
    public void afterProjectsRead(MavenSession session) {
        for (MavenProject project : session.getProjects()) {
            project.getBuild().getPlugins().removeIf(plugin -> CHECKS.matcher(plugin.getArtifactId()).find());
            project.getBuild().flushPluginMap();
        }
    }

    /** Makes the compiler accept warnings, and raises a language level that this JDK no longer has. */
    static void relaxCompiler(Settings settings, boolean isTest) {
        settings.set("failOnWarning", "false");
        settings.remove("jdkToolchain");
        if (settings.text("compilerId").equals("javac-with-errorprone")) {
            settings.set("compilerId", "javac");
        }
        for (String name : new String[] {"compilerArgument", "testCompilerArgument"}) {
            if (LINT.matcher(settings.text(name)).find()) {
                settings.set(name, LINT.matcher(settings.text(name)).replaceAll("").trim());
            }
        }
        for (String name : new String[] {"compilerArgs", "compilerArguments", "testCompilerArguments"}) {
            Xpp3Dom list = settings.node(name);
            for (int i = list.getChildCount() - 1; i >= 0; i--) {
                Xpp3Dom item = list.getChild(i);
                if (LINT.matcher(settings.text(item)).lookingAt() || LINT.matcher("-" + item.getName()).matches()) {
                    list.removeChild(i);
                }
            }
        }
        int jdk = level(System.getProperty("java.specification.version"));
        int lowest = jdk >= 20 ? 8 : jdk >= 12 ? 7 : jdk >= 9 ? 6 : 0;
        for (String name : new String[] {"source", "target", "release", "testSource", "testTarget", "testRelease"}) {
            if (level(settings.text(name)) < lowest) {
                settings.set(name, String.valueOf(lowest));
            }
        }
        String target = settings.text(isTest && !settings.text("testTarget").isEmpty() ? "testTarget" : "target");
        if ("release".equals(System.getenv("COMMITARENA_JAVAC")) && settings.text("release").isEmpty()) {
            settings.set(isTest ? "testRelease" : "release", String.valueOf(level(target)));
        } else if ("lenient".equals(System.getenv("COMMITARENA_JAVAC"))) {
            settings.set("failOnError", "false");
        }
    }

    /** Sizes the tests' JVM for the sandbox, and drops the arguments that a coverage plugin would have filled in. */
    static void relaxSurefire(Settings settings, MavenProject project) {
        String line = settings.text("argLine");
        for (String name : project.getProperties().stringPropertyNames()) {
            line = line.replace("@{" + name + "}", project.getProperties().getProperty(name));
        }
        line = line.replaceAll("[@$]\\{(?!surefire\\.)[^}]*\\}", "");
        settings.set("argLine", System.getenv("COMMITARENA_SIZED") + " " + line);
        settings.remove("jdkToolchain");
    }

    private static int level(String version) {
        return version.matches("(1\\.)?\\d+") ? Integer.parseInt(version.replaceFirst("^1\\.", "")) : Integer.MAX_VALUE;
    }
}
