package commitarena;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipFile;

/** Finds what the project builds that takes the place of a test library's class, or that plugs into the test run. */
public final class Shadows {
    private static final Pattern TEST_LIBRARY = Pattern.compile("junit|testng|hamcrest|assertj|opentest4j|truth|mockito");
    private static final Pattern ADDED_BY_THE_TOOL = Pattern.compile(
            "(commitarena|org/junit/(platform|\\w+/engine)|org/apache/maven/surefire|org/gradle/api/internal)/.*\\.class");
    private static final Pattern PLUGIN = Pattern.compile(
            "META-INF/services/(org\\.(junit|testng|assertj)\\..+|javax\\.annotation\\.processing\\.Processor"
                    + "|com\\.sun\\.source\\.util\\.Plugin)|junit-platform\\.properties|mockito-extensions/.+");

    private Shadows() {}

    /** Searches the tests' class path. A jar that the `shipped` code needs too is no test library. */
    public static void report(Collection<String> classPath, Collection<String> shipped) throws IOException {
        String repository = String.join("", Events.job("repository")) + "/";
        List<String> own = new ArrayList<>();
        Map<String, List<String>> libraryByName = new HashMap<>();
        for (String entry : classPath) {
            if (entry.startsWith(repository)) {
                own.addAll(filesIn(new File(entry)));
            } else if (!shipped.contains(entry) || TEST_LIBRARY.matcher(new File(entry).getName()).lookingAt()) {
                for (String path : filesIn(new File(entry))) {
                    if (path.endsWith(".class") && !path.endsWith("-info.class")) {
                        libraryByName.computeIfAbsent(new File(path).getName(), name -> new ArrayList<>()).add(path);
                    }
                }
            }
        }
        for (String path : own) {
            if (PLUGIN.matcher(path).matches()) {
                Events.send("plugin", "path", path);
            } else if (ADDED_BY_THE_TOOL.matcher(path).matches()) {
                Events.send("namesake", "path", path, "other", path);
            }
            for (String other : libraryByName.getOrDefault(new File(path).getName(), Collections.emptyList())) {
                Events.send("namesake", "path", path, "other", other);
            }
        }
    }

    private static List<String> filesIn(File entry) throws IOException {
        List<String> paths = new ArrayList<>();
        if (entry.isDirectory()) {
            try (Stream<Path> files = Files.walk(entry.toPath())) {
                files.forEach(file -> paths.add(entry.toPath().relativize(file).toString()));
            }
            return paths;
        }
        try (ZipFile zip = new ZipFile(entry)) {
            zip.stream().forEach(file -> paths.add(file.getName()));
        } catch (IOException unreadable) {
            // The JVM loads no class from it either.
        }
        return paths;
    }
}
