package commitarena;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs the tests of JUnit 5 and later, and of the other engines on the JUnit Platform. */
final class JUnitPlatform implements Framework {
    private static final Pattern CASE_NUMBER = Pattern.compile(":#(\\d+)\\]");

    @Override
    public boolean accepts(Class<?> type) {
        return true; // Only its engines can tell.
    }

    @Override
    public void run(List<TestClass> classes, Job job, Report report) {
        org.junit.platform.launcher.Launcher launcher = LauncherFactory.create();
        for (TestClass test : classes) {
            report.enter(test);
            try {
                launcher.execute(request(test, job, report).build(), new Listener(test, report));
            } catch (RuntimeException | Error error) {
                report.broken(test.unit, error);
            }
            report.leave(test);
        }
    }

    private static LauncherDiscoveryRequestBuilder request(TestClass test, Job job, Report report) {
        PostDiscoveryFilter wanted = descriptor -> {
            TestSource source = descriptor.getSource().orElse(null);
            boolean isOmitted = source instanceof MethodSource && report.omitsCaseOf(id(test, (MethodSource) source));
            return FilterResult.includedIf(!isOmitted);
        };
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request()
                .selectors(DiscoverySelectors.selectClass(test.type))
                // Our other frameworks run the tests of these two.
                .filters(wanted, EngineFilter.excludeEngines("junit-vintage", "testng"))
                .configurationParameters(job.pairs("parameter"))
                .configurationParameter("junit.jupiter.execution.parallel.enabled", "false");
        if (job.has("group")) {
            request.filters(TagFilter.includeTags(job.all("group")));
        }
        if (job.has("excluded_group")) {
            request.filters(TagFilter.excludeTags(job.all("excluded_group")));
        }
        return request;
    }

    private static String id(TestClass test, MethodSource method) {
        return test.id(method.getClassName(), method.getMethodName());
    }

    /** Reports each test. A failure around tests, as in `@BeforeAll` or `@AfterAll`, fails all of them. */
    private static final class Listener implements TestExecutionListener {
        private final TestClass test;
        private final Report report;
        private TestPlan plan;

        Listener(TestClass test, Report report) {
            this.test = test;
            this.report = report;
        }

        @Override
        public void testPlanExecutionStarted(TestPlan started) {
            plan = started;
        }

        @Override
        public void executionStarted(TestIdentifier node) {
            if (node.isTest()) {
                report.start(idOf(node));
            }
        }

        @Override
        public void executionSkipped(TestIdentifier node, String reason) {
            endAll(node, "skipped", reason);
        }

        @Override
        public void executionFinished(TestIdentifier node, TestExecutionResult result) {
            Throwable error = result.getThrowable().orElse(null);
            if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
                endAll(node, "skipped", error == null ? "" : error.getMessage());
            } else if (result.getStatus() == TestExecutionResult.Status.FAILED) {
                if (!node.isTest()) {
                    report.broken(test.unit, error);
                }
                endAll(node, "failed", Report.describe(error));
            } else if (node.isTest()) {
                report.end(idOf(node), node.getUniqueId(), "passed", "");
            }
        }

        private void endAll(TestIdentifier node, String outcome, String detail) {
            if (node.isTest()) {
                report.end(idOf(node), node.getUniqueId(), outcome, detail);
            }
            for (TestIdentifier child : plan.getChildren(node)) {
                endAll(child, outcome, detail);
            }
        }

        /** Returns a test's id. Cases go by their numbers, as their names may hold anything that a change alters. */
        private String idOf(TestIdentifier node) {
            MethodSource method = null;
            TestIdentifier owner = node;
            for (TestIdentifier above = node; above != null; above = plan.getParent(above).orElse(null)) {
                if (above.getSource().orElse(null) instanceof MethodSource) {
                    method = (MethodSource) above.getSource().get();
                    owner = above;
                }
            }
            StringBuilder numbers = new StringBuilder();
            for (Matcher number = CASE_NUMBER.matcher(node.getUniqueId()); number.find(); ) {
                numbers.append(numbers.length() == 0 ? "" : ".").append(number.group(1));
            }
            String label = numbers.length() == 0 && !owner.equals(node) ? node.getDisplayName() : numbers.toString();
            String function = method == null ? test.id(test.type.getName(), node.getDisplayName()) : id(test, method);
            return label.isEmpty() ? function : function + "[" + label + "]";
        }
    }
}
