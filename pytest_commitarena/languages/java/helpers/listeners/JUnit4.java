package commitarena;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.runner.Description;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** Hears JUnit 4 under Surefire. A failure around tests, as in `@BeforeClass` or `@AfterClass`, fails all of them. */
public final class JUnit4 extends RunListener {
    private final Set<Description> running = ConcurrentHashMap.newKeySet();
    private final Map<Description, Description> tops = new ConcurrentHashMap<>();

    /** JUnit calls this and the next from 4.13 on. */
    public void testSuiteStarted(Description suite) {
        if (!tops.containsKey(suite) && suite.getTestClass() != null) {
            setTop(suite, suite);
            Events.send("enter", "top", suite.getClassName());
        }
    }

    public void testSuiteFinished(Description suite) {
        if (tops.get(suite) == suite) {
            tops.values().removeIf(top -> top == suite);
            Events.send("leave", "top", suite.getClassName());
        }
    }

    @Override
    public void testStarted(Description test) {
        running.add(test);
        Report.start(key(test));
    }

    @Override
    public void testFinished(Description test) {
        if (running.remove(test)) {
            Report.end(key(test), Report.latest(key(test)), "passed", "");
        }
    }

    @Override
    public void testFailure(Failure failure) {
        Description node = failure.getDescription();
        if (node.getMethodName() == null || node.getMethodName().equals("initializationError")) {
            Report.broken(top(node), failure.getException());
        }
        endAll(node, Report.latest(key(node)), "failed", Report.describe(failure.getException()));
    }

    @Override
    public void testAssumptionFailure(Failure failure) {
        endAll(failure.getDescription(), Report.latest(key(failure.getDescription())), "skipped", failure.getMessage());
    }

    @Override
    public void testIgnored(Description node) {
        endAll(node, Report.latest(key(node)), "skipped", "@Ignore");
    }

    /** Ends the tests that have the key of `node`, from the number `first` on, and all that lie below. */
    private void endAll(Description node, int first, String outcome, String detail) {
        if (running.remove(node) || (node.isTest() && node.getMethodName() != null)) {
            for (int number = first; number <= Report.latest(key(node)); number++) {
                Report.end(key(node), number, outcome, detail);
            }
        }
        for (Description child : node.getChildren()) {
            endAll(child, 1, outcome, detail);
        }
    }

    private void setTop(Description node, Description top) {
        tops.put(node, top);
        for (Description child : node.getChildren()) {
            setTop(child, top);
        }
    }

    private String top(Description node) {
        return tops.getOrDefault(node, node).getClassName();
    }

    private String key(Description node) {
        if (node.getMethodName() == null) {
            return Report.junit4Key(top(node), top(node), node.getDisplayName());
        }
        return Report.junit4Key(top(node), node.getClassName(), node.getMethodName());
    }
}
