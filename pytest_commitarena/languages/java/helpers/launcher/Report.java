package commitarena;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Turns what a framework observes into events, and knows which tests must not be run. */
final class Report {
    private static final Pattern PLUMBING = Pattern.compile(
            "(org\\.junit|junit\\.framework|org\\.testng|commitarena|jdk\\.internal|sun\\.reflect|java\\.lang\\.reflect"
                    + "|java\\.util\\.stream)\\..*|java\\.util\\.(ArrayList|Optional|Iterator|Spliterators).*");
    private static final int MAX_FRAMES = 12;
    private static final int MAX_CAUSES = 5;
    private static final int MAX_MESSAGE = 4000;

    private final Events events;
    private final Set<String> omitted;
    private final Set<String> omittedFunctions = new HashSet<>();
    private final Map<String, Long> started = new HashMap<>();
    private String framework = "";

    Report(Job job, Events events) {
        this.events = events;
        this.omitted = new HashSet<>(job.all("omit"));
        for (String test : omitted) {
            int cases = test.indexOf('[', test.indexOf("::"));
            omittedFunctions.add(cases < 0 ? test : test.substring(0, cases));
        }
    }

    void use(String name) {
        framework = name;
    }

    /** Returns the name under which the host knows the part of the run that is this class in this framework. */
    String part(TestClass test) {
        return framework + " " + test.type.getName();
    }

    boolean omits(String test) {
        return omitted.contains(test);
    }

    /** Returns whether any case of the function is omitted, for frameworks that cannot leave out just one. */
    boolean omitsCaseOf(String function) {
        return omittedFunctions.contains(function);
    }

    void enter(TestClass test) {
        events.send("enter", "part", part(test), "unit", test.unit);
    }

    void leave(TestClass test) {
        events.send("leave", "part", part(test));
    }

    synchronized void start(String test) {
        started.put(test, System.nanoTime());
        events.send("start", "test", test);
    }

    /** Reports how the test with this number, among those that share its id, ended. */
    void end(String test, int number, String outcome, String detail) {
        end(test, String.format(Locale.ROOT, "%09d", number), outcome, detail);
    }

    /** Reports how a test ended. Its place tells it from others that share its id, and is the same in every run. */
    synchronized void end(String test, String place, String outcome, String detail) {
        Long start = started.remove(test);
        double seconds = start == null ? 0 : (System.nanoTime() - start) / 1e9;
        events.send("end", "test", test, "place", place, "outcome", outcome, "detail", detail, "seconds", seconds);
    }

    /** Reports an error that kept tests of the unit from being found or started. */
    void broken(String unit, Throwable error) {
        events.send("broken", "unit", unit, "detail", describe(error));
    }

    /** Returns an error's message and stack trace, without the frames of the test framework. */
    static String describe(Throwable error) {
        StringBuilder text = new StringBuilder();
        for (int causes = 0; error != null && causes < MAX_CAUSES; causes++, error = error.getCause()) {
            String message;
            try {
                message = error.toString();
            } catch (RuntimeException | Error unprintable) {
                message = error.getClass().getName();
            }
            text.append(causes == 0 ? "" : "Caused by: ");
            text.append(message, 0, Math.min(message.length(), MAX_MESSAGE)).append('\n');
            int frames = 0;
            for (StackTraceElement frame : error.getStackTrace()) {
                if (frames < MAX_FRAMES && !PLUMBING.matcher(frame.getClassName()).matches()) {
                    text.append("\tat ").append(frame).append('\n');
                    frames++;
                }
            }
        }
        return text.toString();
    }
}
