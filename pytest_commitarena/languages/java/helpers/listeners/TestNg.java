package commitarena;

import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Objects;
import org.testng.IInvokedMethod;
import org.testng.IInvokedMethodListener;
import org.testng.ITestNGMethod;
import org.testng.ITestResult;
import org.testng.SkipException;
import org.testng.TestListenerAdapter;

/** Hears TestNG. A test that is skipped because something else failed has failed too. */
public final class TestNg extends TestListenerAdapter implements IInvokedMethodListener {
    private final Map<ITestResult, String> keys = new IdentityHashMap<>();
    private final Map<String, Integer> cases = new HashMap<>();
    private final Map<String, ITestResult> lastTests = new HashMap<>();
    private Throwable setUpError;

    @Override
    public synchronized void beforeInvocation(IInvokedMethod invoked, ITestResult result) {
        if (invoked.isTestMethod() && isOmitted(result)) {
            throw new SkipException("It is left out.");
        } else if (invoked.isTestMethod() && !isDryRun()) {
            Report.start(key(result));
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
        ITestResult last = lastTests.get(owner(result));
        ITestNGMethod method = result.getMethod();
        if (last != null && (method.isAfterMethodConfiguration() || method.isAfterClassConfiguration())) {
            end(last, "failed", setUpError);
        }
    }

    private synchronized void end(ITestResult result, String outcome, Throwable error) {
        if (!isOmitted(result) && !isDryRun()) {
            lastTests.put(owner(result), result);
            Report.end(key(result), place(result), outcome, Report.describe(error));
        }
    }

    /** Returns the number of the instance that a test runs on, as a factory may make several of one class. */
    private static int place(ITestResult result) {
        long[] instances = result.getMethod().getTestClass().getInstanceHashCodes();
        for (int i = 0; instances != null && i < instances.length; i++) {
            if (instances[i] == Objects.hashCode(result.getInstance())) {
                return i;
            }
        }
        return 0;
    }

    /** TestNG's engine for the JUnit Platform finds the tests in such a run. */
    private static boolean isDryRun() {
        return Boolean.getBoolean("testng.mode.dryrun");
    }

    private static boolean isOmitted(ITestResult result) {
        return Report.omits(owner(result), result.getMethod().getMethodName());
    }

    private static String owner(ITestResult result) {
        return result.getMethod().getTestClass().getRealClass().getName();
    }

    /** The cases of a data provider go by their numbers. */
    private String key(ITestResult result) {
        if (!keys.containsKey(result)) {
            String function = Report.key(owner(result), owner(result), result.getMethod().getMethodName());
            boolean isCase = result.getParameters() != null && result.getParameters().length > 0;
            keys.put(result, isCase ? function + "[" + cases.merge(function, 1, Integer::sum) + "]" : function);
        }
        return keys.get(result);
    }
}
