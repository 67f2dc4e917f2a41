package commitarena;

import java.io.ByteArrayInputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;

/** Writes a key store with the JDK's own certificates and those of a PEM file. Its arguments are the two files. */
public final class TrustStore {
    private static final Pattern PEM = Pattern.compile("-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----");

    private TrustStore() {}

    public static void main(String[] files) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        TrustManagerFactory own = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        own.init((KeyStore) null);
        for (Certificate certificate : ((X509TrustManager) own.getTrustManagers()[0]).getAcceptedIssuers()) {
            store.setCertificateEntry("trusted-" + store.size(), certificate);
        }
        Matcher found = PEM.matcher(new String(Files.readAllBytes(Paths.get(files[0])), StandardCharsets.ISO_8859_1));
        while (found.find()) {
            ByteArrayInputStream text = new ByteArrayInputStream(found.group().getBytes(StandardCharsets.ISO_8859_1));
            try {
                Certificate certificate = CertificateFactory.getInstance("X.509").generateCertificate(text);
                store.setCertificateEntry("trusted-" + store.size(), certificate);
            } catch (CertificateException error) {
                System.err.println("A certificate is left out: " + error.getMessage());
            }
        }
        try (OutputStream out = new FileOutputStream(files[1])) {
            store.store(out, "changeit".toCharArray());
        }
    }
}
