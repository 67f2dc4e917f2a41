package commitarena;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;

/** Hears the JUnit Platform's engines. A failure around tests, as in `@BeforeAll` or `@AfterAll`, fails all of them. */
public final class JUnitPlatform implements TestExecutionListener, PostDiscoveryFilter {
    private static final Pattern CASE_NUMBER = Pattern.compile(":#(\\d+)\\]");
    private static final AtomicInteger RUNNING_PLANS = new AtomicInteger();

    /** It is null in a launcher that a test has started. */
    private volatile TestPlan plan;

    @Override
    public FilterResult apply(TestDescriptor node) {
        TestSource source = node.getSource().orElse(null);
        MethodSource method = source instanceof MethodSource ? (MethodSource) source : null;
        return FilterResult.includedIf(method == null || !Report.omits(method.getClassName(), method.getMethodName()));
    }

    @Override
    public void testPlanExecutionStarted(TestPlan started) {
        plan = RUNNING_PLANS.getAndIncrement() == 0 ? started : null;
    }

    @Override
    public void testPlanExecutionFinished(TestPlan finished) {
        RUNNING_PLANS.decrementAndGet();
    }

    @Override
    public void executionStarted(TestIdentifier node) {
        if (isOurs(node) && node.isTest()) {
            Report.start(key(node));
        } else if (isOurs(node) && isTop(node)) {
            Events.send("enter", "top", top(node));
        }
    }

    @Override
    public void executionSkipped(TestIdentifier node, String reason) {
        if (isOurs(node)) {
            endAll(node, "skipped", reason);
        }
    }

    @Override
    public void executionFinished(TestIdentifier node, TestExecutionResult result) {
        if (!isOurs(node)) {
            return;
        }
        Throwable error = result.getThrowable().orElse(null);
        if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
            endAll(node, "skipped", error == null ? "" : error.getMessage());
        } else if (result.getStatus() == TestExecutionResult.Status.FAILED) {
            if (!node.isTest()) {
                Report.broken(top(node), error);
            }
            if (!top(node).isEmpty()) {
                endAll(node, "failed", Report.describe(error));
            }
        } else if (node.isTest()) {
            Report.end(key(node), node.getUniqueId(), "passed", "");
        }
        if (!node.isTest() && isTop(node)) {
            Events.send("leave", "top", top(node));
        }
    }

    /** TestNG has its own listener. */
    private boolean isOurs(TestIdentifier node) {
        return plan != null && !node.getUniqueId().contains("[engine:testng]");
    }

    private void endAll(TestIdentifier node, String outcome, String detail) {
        if (node.isTest()) {
            Report.end(key(node), node.getUniqueId(), outcome, detail);
        }
        for (TestIdentifier child : plan.getChildren(node)) {
            endAll(child, outcome, detail);
        }
    }

    private boolean isTop(TestIdentifier node) {
        return !top(node).isEmpty() && top(plan.getParent(node).orElse(null)).isEmpty();
    }

    /** Returns the outermost class at or above a node, or "". */
    private String top(TestIdentifier node) {
        String top = "";
        for (; node != null; node = plan.getParent(node).orElse(null)) {
            TestSource source = node.getSource().orElse(null);
            top = source instanceof ClassSource ? ((ClassSource) source).getClassName() : top;
        }
        return top;
    }

    /** Cases go by their numbers, as their names may hold anything that a change alters. */
    private String key(TestIdentifier node) {
        MethodSource method = null;
        TestIdentifier function = node;
        for (TestIdentifier above = node; above != null; above = plan.getParent(above).orElse(null)) {
            if (above.getSource().orElse(null) instanceof MethodSource) {
                method = (MethodSource) above.getSource().get();
                function = above;
            }
        }
        String top = top(node);
        String owner = method == null ? top : method.getClassName();
        if (node.getUniqueId().contains("[engine:junit-vintage]")) {
            return Report.junit4Key(top, owner, node.getLegacyReportingName());
        }
        StringBuilder numbers = new StringBuilder();
        for (Matcher number = CASE_NUMBER.matcher(node.getUniqueId()); number.find(); ) {
            numbers.append(numbers.length() == 0 ? "" : ".").append(number.group(1));
        }
        String label = numbers.length() == 0 && !function.equals(node) ? node.getDisplayName() : numbers.toString();
        String name = method == null ? node.getDisplayName() : method.getMethodName();
        return Report.key(top, owner, label.isEmpty() ? name : name + "[" + label + "]");
    }
}
