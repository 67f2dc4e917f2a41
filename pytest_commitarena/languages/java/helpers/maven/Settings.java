package commitarena;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.maven.execution.ExecutionEvent;
import org.apache.maven.plugin.PluginParameterExpressionEvaluator;
import org.codehaus.plexus.component.configurator.expression.ExpressionEvaluationException;
import org.codehaus.plexus.util.xml.Xpp3Dom;

/** The parameters of a goal that is about to run. They can be read, with their defaults, and changed. */
final class Settings {
    private final Xpp3Dom top;
    private final PluginParameterExpressionEvaluator evaluator;

    Settings(ExecutionEvent event) {
        top = new Xpp3Dom(event.getMojoExecution().getConfiguration()); // A copy, as modules may share its parts.
        event.getMojoExecution().setConfiguration(top);
        evaluator = new PluginParameterExpressionEvaluator(event.getSession(), event.getMojoExecution());
    }

    Xpp3Dom node(String name) {
        return top.getChild(name) == null ? new Xpp3Dom(name) : top.getChild(name);
    }

    String text(String name) {
        return text(node(name));
    }

    String text(Xpp3Dom node) {
        Object value = value(node);
        return value == null ? "" : value.toString().trim();
    }

    /** Returns a parameter's items, whether they are elements or separated by commas. */
    List<String> list(String name) {
        List<String> items = new ArrayList<>();
        for (Xpp3Dom child : node(name).getChildren()) {
            items.add(text(child));
        }
        if (items.isEmpty()) {
            Collections.addAll(items, text(name).split(","));
        }
        items.removeIf(String::isEmpty);
        return items;
    }

    /** Adds an element to a parameter that is a list or a map. */
    void add(String name, String element, String value) {
        Xpp3Dom parent = node(name);
        if (parent.getChildCount() == 0) {
            List<String> items = list(name);
            remove(name);
            top.addChild(parent = new Xpp3Dom(name));
            for (String item : items) {
                parent.addChild(leaf(element, item));
            }
        }
        parent.addChild(leaf(element, value));
    }

    /** Changes a parameter, if this version of the plugin has it. An empty value leaves it unset. */
    void set(String name, String value) {
        if (remove(name) && !value.isEmpty()) {
            top.addChild(leaf(name, value));
        }
    }

    boolean remove(String name) {
        for (int i = 0; i < top.getChildCount(); i++) {
            if (top.getChild(i).getName().equals(name)) {
                top.removeChild(i);
                return true;
            }
        }
        return false;
    }

    private static Xpp3Dom leaf(String name, String value) {
        Xpp3Dom node = new Xpp3Dom(name);
        node.setValue(value);
        return node;
    }

    private Object value(Xpp3Dom node) {
        try {
            Object value = evaluator.evaluate(node.getValue());
            return value == null ? evaluator.evaluate(node.getAttribute("default-value")) : value;
        } catch (ExpressionEvaluationException error) {
            throw new IllegalStateException(error);
        }
    }
}
