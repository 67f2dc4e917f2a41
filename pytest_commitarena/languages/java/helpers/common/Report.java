package commitarena;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Turns what a listener hears into events. */
public final class Report {
    private static final Pattern JUNIT4_NAME = Pattern.compile("(?s)([\\p{javaJavaIdentifierPart}]*)(.*)");
    private static final Pattern PLUMBING = Pattern.compile(
            "(?m)^\\s+at (\\S+/)?(org\\.(junit|testng|gradle|apache\\.maven)|junit\\.framework|worker|jdk\\.(internal|proxy)"
                    + "|sun\\.reflect|java\\.lang\\.reflect|java\\.util\\.(stream|ArrayList|Optional|Iterator|Spliterators)).*\n");
    private static final Pattern MANY_FRAMES = Pattern.compile("((?:\tat .*\n){12})(?:\tat .*\n)++");
    private static final int MAX_DETAIL = 8000;
    private static final Map<String, Long> STARTED = new HashMap<>();
    private static final Map<String, Integer> STARTS = new HashMap<>();

    private Report() {}

    /** Returns the key of a test of the class `owner`, which runs as a part of `top`, the class that was selected. */
    public static String key(String top, String owner, String name) {
        return top + " " + owner + " " + name;
    }

    /** Returns the same for JUnit 4. What follows the method's name is its case, less the hash codes of objects. */
    public static String junit4Key(String top, String owner, String name) {
        Matcher parts = JUNIT4_NAME.matcher(name.replaceAll("@[0-9a-f]{5,8}\\b", ""));
        parts.matches();
        String rest = parts.group(2).trim();
        boolean isPlain = rest.isEmpty() || (rest.startsWith("[") && rest.endsWith("]"));
        return key(top, owner, parts.group(1) + (isPlain ? rest : "[" + rest + "]"));
    }

    /** Returns whether the job leaves out the method. */
    static boolean omits(String owner, String method) {
        return Events.job("method").stream().anyMatch(value -> value.endsWith(":" + owner + "#" + method));
    }

    public static synchronized void start(String test) {
        STARTED.put(test, System.nanoTime());
        STARTS.merge(test, 1, Integer::sum);
        Events.send("start", "test", test);
    }

    /** Returns the number of the test that started last among those with this key. */
    public static synchronized int latest(String test) {
        return STARTS.getOrDefault(test, 1);
    }

    /** Reports how a test ended. Its place tells it from others with its key, and is the same in every run. */
    public static synchronized void end(String test, Object place, String outcome, String detail) {
        Long start = STARTED.remove(test);
        double seconds = start == null ? 0 : (System.nanoTime() - start) / 1e9;
        Object sortable = place instanceof Integer ? 1_000_000_000 + (Integer) place : place;
        Events.send("end", "test", test, "place", sortable, "outcome", outcome, "detail", detail, "seconds", seconds);
    }

    /** Reports an error around the tests of a class, or one that kept them from being found. */
    public static void broken(String top, Throwable error) {
        Events.send("broken", "top", top, "detail", describe(error));
    }

    /** Returns an error's message and stack trace, without the frames of the test framework. */
    public static String describe(Throwable error) {
        StringWriter trace = new StringWriter();
        try {
            if (error != null) {
                error.printStackTrace(new PrintWriter(trace));
            }
        } catch (RuntimeException | Error unprintable) {
            trace.write(error.getClass().getName());
        }
        String text = MANY_FRAMES.matcher(PLUMBING.matcher(trace.toString()).replaceAll("")).replaceAll("$1");
        return text.substring(0, Math.min(text.length(), MAX_DETAIL));
    }
}
