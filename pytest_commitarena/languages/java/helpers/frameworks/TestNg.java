package commitarena;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.testng.IInvokedMethod;
import org.testng.IInvokedMethodListener;
import org.testng.IMethodInstance;
import org.testng.IMethodInterceptor;
import org.testng.ITestContext;
import org.testng.ITestNGListener;
import org.testng.ITestNGMethod;
import org.testng.ITestResult;
import org.testng.SkipException;
import org.testng.TestListenerAdapter;
import org.testng.TestNG;
import org.testng.annotations.Factory;
import org.testng.annotations.Test;

/** Runs the tests of TestNG. The classes run together, since a test may depend on those of another class. */
final class TestNg implements Framework {
    @Override
    public boolean accepts(Class<?> type) {
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Method method : owner.getDeclaredMethods()) {
                if (method.isAnnotationPresent(Test.class) || method.isAnnotationPresent(Factory.class)) {
                    return true;
                }
            }
            if (owner.isAnnotationPresent(Test.class)) {
                return true;
            }
        }
        return false;
    }

    @Override
    public void run(List<TestClass> classes, Job job, Report report) {
        Map<Class<?>, TestClass> byType = new LinkedHashMap<>();
        for (TestClass test : classes) {
            byType.put(test.type, test);
        }
        TestNG testng = new TestNG(false);
        testng.setVerbose(0);
        if (job.has("suite_file")) {
            testng.setTestSuites(job.all("suite_file"));
        } else {
            testng.setTestClasses(byType.keySet().toArray(new Class<?>[0]));
        }
        if (job.has("group")) {
            testng.setGroups(String.join(",", job.all("group")));
        }
        if (job.has("excluded_group")) {
            testng.setExcludedGroups(String.join(",", job.all("excluded_group")));
        }
        testng.addListener((ITestNGListener) new Listener(byType, report));
        try {
            testng.run();
        } catch (RuntimeException | Error error) {
            for (TestClass test : classes) {
                report.broken(test.unit, error);
            }
        }
        for (TestClass test : classes) {
            report.leave(test);
        }
    }

    /** Selects the tests and reports each. One that is skipped because something else failed has failed too. */
    public static final class Listener extends TestListenerAdapter
            implements IInvokedMethodListener, IMethodInterceptor {
        private final Map<Class<?>, TestClass> classes;
        private final Report report;
        private final Map<ITestResult, String> ids = new IdentityHashMap<>();
        private final Map<String, Integer> cases = new HashMap<>();
        private final Map<Object, Integer> instances = new IdentityHashMap<>();
        private final Map<Class<?>, ITestResult> lastTests = new HashMap<>();
        private Throwable setUpError;

        Listener(Map<Class<?>, TestClass> classes, Report report) {
            this.classes = classes;
            this.report = report;
        }

        @Override
        public List<IMethodInstance> intercept(List<IMethodInstance> methods, ITestContext context) {
            List<IMethodInstance> wanted = new ArrayList<>(methods);
            wanted.removeIf(method -> classOf(method.getMethod()) == null);
            return wanted;
        }

        @Override
        public synchronized void beforeInvocation(IInvokedMethod invoked, ITestResult result) {
            TestClass test = classOf(result.getMethod());
            if (test == null) {
                return;
            }
            report.enter(test);
            if (invoked.isTestMethod() && report.omits(id(result))) {
                throw new SkipException("It is left out.");
            } else if (invoked.isTestMethod()) {
                report.start(id(result));
            }
        }

        @Override
        public void afterInvocation(IInvokedMethod invoked, ITestResult result) {}

        @Override
        public void onTestSuccess(ITestResult result) {
            end(result, "passed", null);
        }

        @Override
        public void onTestFailure(ITestResult result) {
            end(result, "failed", result.getThrowable());
        }

        @Override
        public void onTestFailedButWithinSuccessPercentage(ITestResult result) {
            end(result, "failed", result.getThrowable());
        }

        @Override
        public void onTestSkipped(ITestResult result) {
            Throwable cause = result.getThrowable() == null ? setUpError : result.getThrowable();
            end(result, cause == null || cause instanceof SkipException ? "skipped" : "failed", cause);
        }

        @Override
        public synchronized void onConfigurationFailure(ITestResult result) {
            setUpError = result.getThrowable();
            ITestResult last = lastTests.get(result.getMethod().getTestClass().getRealClass());
            ITestNGMethod method = result.getMethod();
            if (last != null && (method.isAfterMethodConfiguration() || method.isAfterClassConfiguration())) {
                report.end(id(last), place(last), "failed", Report.describe(setUpError));
            }
        }

        private synchronized void end(ITestResult result, String outcome, Throwable error) {
            TestClass test = classOf(result.getMethod());
            if (test != null && !report.omits(id(result))) {
                lastTests.put(test.type, result);
                report.end(id(result), place(result), outcome, Report.describe(error));
            }
        }

        /** Returns the number of the instance that a test runs on, as a factory may make several of one class. */
        private int place(ITestResult result) {
            instances.putIfAbsent(result.getInstance(), instances.size());
            return instances.get(result.getInstance());
        }

        /** Returns the class that a method runs in, or null if it is not asked for. */
        private TestClass classOf(ITestNGMethod method) {
            return classes.get(method.getTestClass().getRealClass());
        }

        /** Returns a test's id. The cases of a data provider go by their numbers. */
        private String id(ITestResult result) {
            if (!ids.containsKey(result)) {
                TestClass test = classOf(result.getMethod());
                String function = test.id(test.type.getName(), result.getMethod().getMethodName());
                boolean isCase = result.getParameters() != null && result.getParameters().length > 0;
                ids.put(result, isCase ? function + "[" + cases.merge(function, 1, Integer::sum) + "]" : function);
            }
            return ids.get(result);
        }
    }
}
