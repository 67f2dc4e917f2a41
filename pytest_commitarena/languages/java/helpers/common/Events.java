package commitarena;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;

/** The job that the host gives a build, and the channel back. `events.py` lists the events. A model's build has neither. */
public final class Events {
    private static final List<String> JOB = new ArrayList<>();
    private static OutputStream channel;

    static {
        try {
            if (System.getenv("COMMITARENA_JOB") != null) {
                JOB.addAll(Files.readAllLines(Paths.get(System.getenv("COMMITARENA_JOB"))));
                channel = new FileOutputStream(System.getenv("COMMITARENA_EVENTS"), true);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static final String TOKEN = String.join("", job("token"));

    private Events() {}

    public static boolean isOn() {
        return channel != null;
    }

    /** Returns the job's values for `name`. */
    public static List<String> job(String name) {
        List<String> values = new ArrayList<>();
        for (String line : JOB) {
            if (line.startsWith(name + "=")) {
                values.add(line.substring(name.length() + 1));
            }
        }
        return values;
    }

    /** Returns those of the job's values `FILE:VALUE` whose file lies in or beside one of a module's source folders. */
    public static List<String> job(String name, List<String> roots) {
        List<String> values = new ArrayList<>();
        for (String value : job(name)) {
            if (roots.stream().anyMatch(root -> value.startsWith(Paths.get(root).normalize().getParent() + "/"))) {
                values.add(value.substring(value.lastIndexOf(':') + 1));
            }
        }
        return values;
    }

    /** Writes a line of JSON in which every value is a text. A library for that would be on the tests' class path. */
    public static synchronized void send(String kind, Object... pairs) {
        StringBuilder line = new StringBuilder("{\"event\":\"" + kind + "\",\"token\":\"" + TOKEN);
        for (int i = 0; i < pairs.length; i += 2) {
            line.append("\",\"").append(pairs[i]).append("\":\"");
            for (char letter : (pairs[i + 1] == null ? "" : pairs[i + 1].toString()).toCharArray()) {
                boolean isPlain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
                line.append(isPlain ? letter : "\\u" + Integer.toHexString(0x10000 + letter).substring(1));
            }
        }
        try {
            if (isOn()) {
                channel.write((line + "\"}\n").getBytes(StandardCharsets.US_ASCII));
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
