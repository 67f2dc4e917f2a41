package commitarena;

import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.Request;
import org.junit.runner.RunWith;
import org.junit.runner.Runner;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.manipulation.NoTestsRemainException;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

/** Runs the tests of JUnit 4, and those in the style of JUnit 3. */
final class JUnit4 implements Framework {
    private static final Pattern NAME = Pattern.compile("(?s)([\\p{javaJavaIdentifierPart}]*)(.*)");

    @Override
    public boolean accepts(Class<?> type) {
        if (type.isAnnotationPresent(RunWith.class) || junit.framework.TestCase.class.isAssignableFrom(type)) {
            return true;
        }
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            for (Method method : owner.getDeclaredMethods()) {
                boolean isSuite = method.getName().equals("suite") && Modifier.isStatic(method.getModifiers());
                if (isSuite || method.isAnnotationPresent(org.junit.Test.class)) {
                    return true;
                }
            }
        }
        return false;
    }

    @Override
    public void run(List<TestClass> classes, Job job, Report report) {
        for (TestClass test : classes) {
            report.enter(test);
            try {
                Runner runner = Request.aClass(test.type).getRunner();
                if (job.has("omit") || job.has("group") || job.has("excluded_group")) {
                    new Selection(test, job, report).apply(runner);
                }
                JUnitCore core = new JUnitCore();
                core.addListener(new Listener(test, report));
                core.run(runner);
            } catch (NoTestsRemainException none) {
                // All of them are left out.
            } catch (RuntimeException | Error error) {
                report.broken(test.unit, error);
            }
            report.leave(test);
        }
    }

    /** Returns a test's id. What follows the method's name is its case, less the hash codes of objects. */
    private static String id(TestClass test, Description description) {
        String name = description.getMethodName() == null ? description.getDisplayName() : description.getMethodName();
        Matcher parts = NAME.matcher(name.replaceAll("@[0-9a-f]{5,8}\\b", ""));
        parts.matches();
        String rest = parts.group(2).trim();
        boolean isPlain = rest.isEmpty() || (rest.startsWith("[") && rest.endsWith("]"));
        String owner = description.getMethodName() == null ? test.type.getName() : description.getClassName();
        return test.id(owner, parts.group(1) + (isPlain ? rest : "[" + rest + "]"));
    }

    /** Leaves out the tests that the job omits, and those outside its categories. */
    private static final class Selection extends Filter {
        private final TestClass test;
        private final Job job;
        private final Report report;

        Selection(TestClass test, Job job, Report report) {
            this.test = test;
            this.job = job;
            this.report = report;
        }

        @Override
        public boolean shouldRun(Description description) {
            if (!description.isTest()) {
                return true;
            }
            List<Annotation> annotations = new ArrayList<>(description.getAnnotations());
            Collections.addAll(annotations, test.type.getAnnotations());
            Set<String> categories = new HashSet<>();
            for (Annotation annotation : annotations) {
                for (Class<?> category : categoriesIn(annotation)) {
                    addWithSupertypes(category, categories);
                }
            }
            return !report.omits(id(test, description))
                    && Collections.disjoint(categories, job.all("excluded_group"))
                    && !(job.has("group") && Collections.disjoint(categories, job.all("group")));
        }

        @Override
        public String describe() {
            return "the tests that are asked for";
        }

        /** Reads `@Category` by reflection, as JUnit has it only from 4.8 on. */
        private static Class<?>[] categoriesIn(Annotation annotation) {
            if (!annotation.annotationType().getName().equals("org.junit.experimental.categories.Category")) {
                return new Class<?>[0];
            }
            try {
                return (Class<?>[]) annotation.annotationType().getMethod("value").invoke(annotation);
            } catch (ReflectiveOperationException error) {
                throw new IllegalStateException(error);
            }
        }

        private static void addWithSupertypes(Class<?> type, Set<String> names) {
            if (type != null && names.add(type.getName())) {
                addWithSupertypes(type.getSuperclass(), names);
                for (Class<?> above : type.getInterfaces()) {
                    addWithSupertypes(above, names);
                }
            }
        }
    }

    /** Reports each test. A failure around tests, as in `@BeforeClass` or `@AfterClass`, fails all of them. */
    public static final class Listener extends RunListener {
        private final TestClass test;
        private final Report report;
        private final Set<Description> running = new HashSet<>();
        private final Map<String, Integer> starts = new HashMap<>();

        Listener(TestClass test, Report report) {
            this.test = test;
            this.report = report;
        }

        @Override
        public void testStarted(Description description) {
            running.add(description);
            starts.merge(id(test, description), 1, Integer::sum);
            report.start(id(test, description));
        }

        @Override
        public void testFinished(Description description) {
            if (running.remove(description)) {
                report.end(id(test, description), latest(description), "passed", "");
            }
        }

        @Override
        public void testFailure(Failure failure) {
            Description description = failure.getDescription();
            if (description.getMethodName() == null || description.getMethodName().equals("initializationError")) {
                report.broken(test.unit, failure.getException());
            }
            endAll(description, "failed", Report.describe(failure.getException()));
        }

        @Override
        public void testAssumptionFailure(Failure failure) {
            endAll(failure.getDescription(), "skipped", failure.getMessage());
        }

        @Override
        public void testIgnored(Description description) {
            endAll(description, "skipped", "@Ignore");
        }

        private void endAll(Description description, String outcome, String detail) {
            endAll(description, latest(description), outcome, detail);
        }

        /** Ends the tests that have the id of `description`, from the number `first` on, and all that lie below. */
        private void endAll(Description description, int first, String outcome, String detail) {
            if (running.remove(description) || (description.isTest() && description.getMethodName() != null)) {
                for (int number = first; number <= latest(description); number++) {
                    report.end(id(test, description), number, outcome, detail);
                }
            }
            for (Description child : description.getChildren()) {
                endAll(child, 1, outcome, detail);
            }
        }

        /** Returns the number of the test that started last among those with this id. */
        private int latest(Description description) {
            return starts.getOrDefault(id(test, description), 1);
        }
    }
}
