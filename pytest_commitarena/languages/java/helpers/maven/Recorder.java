package commitarena;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.maven.eventspy.AbstractEventSpy;
import org.apache.maven.execution.ExecutionEvent;
import org.apache.maven.execution.MavenExecutionRequest;
import org.apache.maven.plugin.AbstractMojoExecutionException;
import org.apache.maven.project.MavenProject;
import org.codehaus.plexus.util.xml.Xpp3Dom;
import org.eclipse.aether.RepositoryEvent;

/** Relaxes the compiler and Surefire in every build. Given a job, it reports the build and adds our listeners. */
public final class Recorder extends AbstractEventSpy {
    private static final boolean IS_ONLINE = System.getenv("COMMITARENA_ONLINE") != null;
    private static final String SUREFIRE = "maven-surefire-plugin:test";
    private static final String PROBE = "CommitarenaProbe";

    private final Set<Object> seen = new HashSet<>();
    private String step = "";

    @Override
    public synchronized void onEvent(Object event) {
        if (event instanceof ExecutionEvent) {
            try {
                observe((ExecutionEvent) event);
            } catch (Exception error) { // Maven would only log it.
                fail(((ExecutionEvent) event).getProject(), error);
            }
        } else if (event instanceof MavenExecutionRequest && Events.isOn()) {
            ((MavenExecutionRequest) event).setBuilderId("singlethreaded").setDegreeOfConcurrency(1);
        } else if (event instanceof RepositoryEvent && IS_ONLINE) {
            File file = ((RepositoryEvent) event).getFile();
            if (((RepositoryEvent) event).getType().name().endsWith("_RESOLVED") && file != null && seen.add(file)) {
                Events.send("download", "path", file);
            }
        }
    }

    private void observe(ExecutionEvent event) throws Exception {
        MavenProject project = event.getProject();
        switch (event.getType()) {
            case SessionStarted:
                for (MavenProject one : event.getSession().getProjects()) {
                    Events.send("module", "folder", one.getBasedir(), "build", one.getBuild().getDirectory(),
                            "roots", String.join("\n", one.getTestCompileSourceRoots()),
                            "group", one.getGroupId(), "name", one.getArtifactId(), "version", one.getVersion());
                }
                break;
            case MojoStarted:
                step = project.getArtifactId() + ":" + event.getMojoExecution().getGoal();
                beforeGoal(event, new Settings(event));
                break;
            case MojoSucceeded:
            case MojoFailed:
                if (goal(event).equals(SUREFIRE)) {
                    Events.send("tested");
                }
                break;
            case ProjectStarted:
            case ProjectFailed:
                if (event.getException() != null) {
                    fail(project, event.getException());
                }
                step = project.getArtifactId();
                break;
            default:
        }
    }

    private static String goal(ExecutionEvent event) {
        return event.getMojoExecution().getArtifactId() + ":" + event.getMojoExecution().getGoal();
    }

    private void beforeGoal(ExecutionEvent event, Settings settings) throws Exception {
        String goal = goal(event);
        MavenProject project = event.getProject();
        if (goal.startsWith("maven-compiler-plugin:")) {
            WithoutChecks.relaxCompiler(settings, goal.endsWith(":testCompile"));
        } else if (goal.startsWith("maven-dependency-plugin:analyze")) {
            settings.set("skip", "true");
        } else if (goal.equals("maven-clean-plugin:clean") && IS_ONLINE && Events.isOn()) {
            settings.set("skip", "true"); // It is asked for only so that it is downloaded.
        } else if (goal.equals(SUREFIRE)) {
            WithoutChecks.relaxSurefire(settings, project);
            List<String> classPath = project.getTestClasspathElements();
            Events.send("testing", "step", step, "folder", project.getBasedir(), "jars", String.join("\n", classPath));
            if (Events.isOn() && IS_ONLINE) {
                downloadProvider(event, settings);
            } else if (Events.isOn()) {
                Shadows.report(classPath, project.getCompileClasspathElements());
                addListeners(settings, project);
                leaveOut(event, settings);
            }
        }
    }

    /** JUnit 4 has no service loader, and TestNG's provider would take its listener for one of its own. */
    private static void addListeners(Settings settings, MavenProject project) {
        String folder = System.getenv("COMMITARENA_DOWNLOADS") + "/.listeners";
        settings.add("additionalClasspathElements", "element", folder);
        settings.set("rerunFailingTestsCount", "0");
        settings.set("skipAfterFailureCount", "0");
        settings.set("testFailureIgnore", "false");
        boolean hasJUnit4 = project.getArtifacts().stream().anyMatch(one -> one.getId().matches("junit:junit.*:4.*"));
        if (hasJUnit4 && !project.getArtifactMap().containsKey("org.testng:testng")) {
            String listeners = "commitarena.JUnit4";
            for (Xpp3Dom property : settings.node("properties").getChildren()) {
                if (property.getName().equals("listener")) {
                    listeners += "," + settings.text(property);
                } else if (property.getChild("name") != null && property.getChild("name").getValue().equals("listener")) {
                    listeners += "," + settings.text(property.getChild("value"));
                }
            }
            settings.add("properties", "listener", listeners);
        }
    }

    /** Excludes the job's classes. Methods are left to the listeners, except by JUnit 4's, which cannot skip one. */
    private static void leaveOut(ExecutionEvent event, Settings settings) {
        MavenProject project = event.getProject();
        List<String> classes = Events.job("class", project.getTestCompileSourceRoots());
        List<String> methods = Events.job("method", project.getTestCompileSourceRoots());
        if (classes.isEmpty() && methods.isEmpty()) {
            return;
        }
        settings.set("failIfNoTests", "false");
        settings.set("failIfNoSpecifiedTests", "false");
        if (settings.list("excludes").isEmpty() && settings.text("excludesFile").isEmpty()) {
            settings.add("excludes", "exclude", "**/*$*"); // Surefire's default.
        }
        if (!classes.isEmpty()) {
            String names = String.join("|", classes).replace('.', '/').replace("$", "\\$");
            settings.add("excludes", "exclude", "%regex[(" + names + ")[.$].*]");
        }
        boolean isJUnit4 = project.getArtifacts().stream().noneMatch(one -> one.getId().matches(".*(testng|junit-platform).*"));
        boolean readsMethods = !event.getMojoExecution().getVersion().matches("2\\.(\\d|1[0-8])\\b.*");
        if (!methods.isEmpty() && isJUnit4 && readsMethods && settings.text("test").isEmpty()) {
            List<String> patterns = settings.list("includes"); // Only `test` may name methods, and it overrides these.
            if (patterns.isEmpty()) {
                patterns.addAll(Arrays.asList("Test*", "*Test", "*Tests", "*TestCase"));
            }
            settings.list("excludes").forEach(pattern -> patterns.add("!" + pattern));
            methods.forEach(method -> patterns.add("!" + method + "+" + method.split("#")[1] + "[*]"));
            settings.set("test", String.join(",", patterns));
        }
    }

    /** Surefire downloads its provider only if there is a test to run, so it gets an empty one in place of all others. */
    private void downloadProvider(ExecutionEvent event, Settings settings) throws IOException {
        List<Object> needs = new ArrayList<>();
        event.getProject().getArtifacts().stream().filter(one -> one.getGroupId().matches(".*(junit|testng).*")).forEach(needs::add);
        needs.addAll(event.getMojoExecution().getPlugin().getDependencies());
        needs.add(event.getMojoExecution().getVersion());
        for (String name : new String[] {"parallel", "groups", "excludedGroups", "skip", "skipTests"}) {
            needs.add(settings.text(name));
        }
        if (event.getProject().getPackaging().equals("pom") || !seen.add(needs.toString())) {
            settings.set("skipTests", "true");
            return;
        }
        Path folder = event.getProject().getBasedir().toPath().resolve(settings.text("testClassesDirectory"));
        Path probe = Paths.get(System.getenv("COMMITARENA_ENV"), "helpers/extension", PROBE + ".class");
        Files.copy(probe, Files.createDirectories(folder).resolve(probe.getFileName()), StandardCopyOption.REPLACE_EXISTING);
        settings.set("test", PROBE);
        settings.set("testFailureIgnore", "true");
        for (String name : new String[] {"failIfNoTests", "failIfNoSpecifiedTests", "useModulePath"}) {
            settings.set(name, "false");
        }
    }

    private void fail(MavenProject project, Throwable error) {
        String text = "";
        for (; error != null; error = error.getCause()) {
            String more = error instanceof AbstractMojoExecutionException ? ((AbstractMojoExecutionException) error).getLongMessage() : null;
            for (String part : new String[] {error.getMessage(), more}) {
                text += part == null || text.contains(part) ? "" : part + "\n";
            }
        }
        Events.send("failed", "step", step, "folder", project == null ? "" : project.getBasedir(), "detail", text);
    }
}
